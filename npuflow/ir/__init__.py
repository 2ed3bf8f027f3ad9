"""The graph as npuflow holds it, what is known of each operator, and how to run one."""
