"""The C files of a package: the tail, the head and NMS as C99, and an example of the calls to Kneron PLUS."""
