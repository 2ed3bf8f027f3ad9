/* The constants of a model that npuflow packaged. Outputs are listed in the graph's order, which need not be
   the NEF's: match them by name or by shape. NORMALIZE names a constant of Kneron PLUS. */
/* This model was only simulated: there is no NEF, and each radix is an estimate. */
#ifndef MODEL_NET_H
#define MODEL_NET_H

#define MODEL_NET_ID 32768
#define MODEL_NET_TARGET "kdp720"
#define MODEL_NET_NEF ""
#define MODEL_NET_TASK "classify"
#define MODEL_NET_DECODER ""
#define MODEL_NET_CLASS_COUNT 5
#define MODEL_NET_HAS_HEAD 0
#define MODEL_NET_HAS_TAIL 0
#define MODEL_NET_INPUT_COUNT 1
#define MODEL_NET_INPUT0_NAME "x"
#define MODEL_NET_INPUT0_RANK 4
#define MODEL_NET_INPUT0_SHAPE {1, 3, 16, 16}
#define MODEL_NET_INPUT0_RADIX (7)
#define MODEL_NET_INPUT0_WIDTH 16
#define MODEL_NET_INPUT0_HEIGHT 16
#define MODEL_NET_INPUT0_RESIZE "stretch"
#define MODEL_NET_INPUT0_COLOR "rgb"
#define MODEL_NET_INPUT0_DIVISOR 255.0f
#define MODEL_NET_INPUT0_OFFSET (0.0f)
#define MODEL_NET_INPUT0_MEAN {0.0f}
#define MODEL_NET_INPUT0_STD {1.0f}
#define MODEL_NET_INPUT0_DEVICE_CAN_NORMALIZE 1
#define MODEL_NET_INPUT0_NORMALIZE KP_NORMALIZE_YOLO
#define MODEL_NET_OUTPUT_COUNT 1
#define MODEL_NET_OUTPUT0_NAME "y"
#define MODEL_NET_OUTPUT0_RANK 2
#define MODEL_NET_OUTPUT0_SHAPE {1, 5}

#endif
