{% if keypoints %}

static float read_keypoint(state *s, long row, int point, int axis) {
    float value = {{ table("%d + point * %d + axis" % (rest, keypoints[1])) }};
    return value{{ " * (axis == 0 ? %d.0f : axis == 1 ? %d.0f : 1)" % size if layout.get("relative") }};
}
{% endif %}
