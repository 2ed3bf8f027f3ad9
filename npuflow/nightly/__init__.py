"""`npuflow build`. Not named `build`, which is the API function and a folder that many tools ignore."""
