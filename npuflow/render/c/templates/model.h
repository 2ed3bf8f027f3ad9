#define {{ P }}_THRESHOLD {{ threshold | c_float }}
#define {{ P }}_MOST_RESULTS {{ most }}
#define {{ P }}_KEYPOINT_COUNT {{ keypoints[0] if keypoints else 0 }}

typedef struct {
    float score;
    int class_id;
{% if finds_boxes %}
    float box[4]; /* left, top, right and bottom, in the picture's pixels */
{% endif %}
{% if keypoints %}
    float keypoints[{{ keypoints[0] }}][{{ keypoints[1] }}]; /* x and y{{ ", and a score" if keypoints[1] > 2 }} */
{% endif %}
} {{ p }}_result;

typedef struct {
    float score;
    int class_id;
    long row;
} {{ p }}_candidate;

/* Scratch memory, which may be too large for the stack. Each thread needs its own. */
typedef struct {
    {{ p }}_candidate candidates[{{ candidates }}];
    float memory[{{ tensors.memory or 1 }}];
} {{ p }}_work;

#ifdef __cplusplus
extern "C" {
#endif

/* Where a picture of this size must be put in the model's input: left, top, width and height. */
void {{ p }}_place(int width, int height, long place[4]);

/* From the NPU's float outputs, in the order above, to results with the surest first. Returns how many there are.
   The width and height are the picture's. A classifier ignores them and the threshold. */
int {{ p }}_decode(const float *const npu[], int width, int height, float threshold,
    {{ p }}_work *work, {{ p }}_result results[{{ P }}_MOST_RESULTS]);

#ifdef __cplusplus
}
#endif
