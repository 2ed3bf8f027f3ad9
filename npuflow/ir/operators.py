"""What npuflow knows about each ONNX operator, whatever the chip: one row of traits each."""

from dataclasses import dataclass
from enum import Enum, Flag, auto


class Trait(Flag):
    NONE = 0
    POINTWISE = auto()
    """Each value of the result comes from the values at the same position."""
    COMMUTATIVE = auto()
    WINDOWED = auto()
    """It slides a kernel over a map."""
    WEIGHTED = auto()
    """It multiplies by its second input and sums, so it has MACs."""
    MOVES = auto()
    """It moves values without changing them."""
    VIEW = auto()
    """It keeps the order of the values too."""
    SELECTS = auto()
    """Each value of the result is one of its input's values, or padding."""
    GIVES_SCORES = auto()
    """Its results lie between 0 and 1."""
    NORMALIZES_SCORES = auto()
    RESIZES = auto()
    CONTROL_FLOW = auto()
    REMOVED = auto()
    """It is gone before the compiler places anything."""
    ACTIVATION = auto()
    """The chip applies it at the end of the pass before."""
    LEADS_PASS = auto()
    """A scale, an activation and a pool can follow it in the same pass."""
    SELF_SCALING = auto()
    """It ends in a scale stage, so it writes any range and layout without a copy after it."""
    TWO_OPERANDS = auto()
    WHOLE_TENSOR = auto()
    """It cannot take its input tile by tile."""


class Work(Enum):
    """The kind of work that the time model charges for."""

    CONVOLUTION = auto()
    MATRIX = auto()
    POOL = auto()
    EXTREME = auto()
    RESIZE = auto()
    TRANSPOSE = auto()
    SLICE = auto()
    NORMALIZE = auto()
    CURVE = auto()
    ADD = auto()
    MULTIPLY = auto()
    COPY = auto()


@dataclass(frozen=True)
class Operator:
    traits: Trait = Trait.NONE
    work: Work | None = None
    """None where its cost on the NPU is not known."""
    instead: str = "Do this step on the host, or replace the operator."
    """Advice for a chip that lacks it."""


_T = Trait
_LAYER = _T.WEIGHTED | _T.LEADS_PASS | _T.SELF_SCALING
_VIEW = _T.VIEW | _T.MOVES | _T.SELECTS
_MOVE = _T.MOVES | _T.SELECTS
_ACTIVATION = _T.POINTWISE | _T.ACTIVATION
_PAIR = _T.POINTWISE | _T.TWO_OPERANDS
_USE_RELU = "Retrain with Relu or LeakyRelu."
_USE_BATCH_NORM = "Retrain with BatchNormalization."

OPERATORS: dict[str, Operator] = {
    "Abs": Operator(_T.POINTWISE, Work.COPY),
    "Add": Operator(_PAIR | _T.COMMUTATIVE | _T.LEADS_PASS, Work.ADD),
    "AveragePool": Operator(_T.WINDOWED, Work.POOL),
    "BatchNormalization": Operator(_T.POINTWISE | _T.LEADS_PASS | _T.SELF_SCALING, Work.COPY),
    "Cast": Operator(_T.POINTWISE),
    "Clip": Operator(_ACTIVATION, Work.COPY),
    "Concat": Operator(work=Work.COPY),
    "Constant": Operator(_T.REMOVED, Work.COPY),
    "Conv": Operator(_LAYER | _T.WINDOWED, Work.CONVOLUTION),
    "ConvTranspose": Operator(_LAYER | _T.WINDOWED, Work.CONVOLUTION),
    "DepthToSpace": Operator(_MOVE, Work.COPY),
    "Div": Operator(_T.POINTWISE, Work.CURVE),
    "Dropout": Operator(_VIEW | _T.REMOVED, Work.COPY),
    "Elu": Operator(_T.POINTWISE, Work.CURVE),
    "Erf": Operator(_T.POINTWISE, Work.CURVE, 'Export Gelu with approximate="tanh", which is nearly the same.'),
    "Exp": Operator(_T.POINTWISE, Work.CURVE),
    "Expand": Operator(_MOVE, Work.COPY),
    "Flatten": Operator(_VIEW, Work.COPY),
    "Gather": Operator(_MOVE, Work.COPY),
    "Gemm": Operator(_LAYER | _T.WHOLE_TENSOR, Work.MATRIX),
    "GlobalAveragePool": Operator(work=Work.ADD),
    "GlobalMaxPool": Operator(_T.SELECTS, Work.EXTREME),
    "HardSigmoid": Operator(_T.POINTWISE | _T.GIVES_SCORES, Work.CURVE),
    "HardSwish": Operator(_T.POINTWISE, instead="Let npuflow rewrite it, or retrain with Relu6."),
    "Identity": Operator(_VIEW | _T.REMOVED, Work.COPY),
    "If": Operator(_T.CONTROL_FLOW),
    "InstanceNormalization": Operator(work=Work.NORMALIZE, instead=_USE_BATCH_NORM),
    "LayerNormalization": Operator(work=Work.NORMALIZE, instead=_USE_BATCH_NORM),
    "LeakyRelu": Operator(_ACTIVATION, Work.COPY),
    "Log": Operator(_T.POINTWISE, Work.CURVE),
    "LogSoftmax": Operator(_T.NORMALIZES_SCORES),
    "Loop": Operator(_T.CONTROL_FLOW),
    "MatMul": Operator(_LAYER | _T.WHOLE_TENSOR, Work.MATRIX),
    "Max": Operator(_T.POINTWISE | _T.COMMUTATIVE, Work.ADD),
    "MaxPool": Operator(_T.WINDOWED | _T.SELECTS, Work.POOL),
    "Min": Operator(_T.POINTWISE | _T.COMMUTATIVE),
    "Mish": Operator(_T.POINTWISE, instead=_USE_RELU),
    "Mul": Operator(
        _PAIR | _T.COMMUTATIVE, Work.MULTIPLY, "Retrain without gating, using Relu or LeakyRelu in place of SiLU."
    ),
    "Neg": Operator(_T.POINTWISE, Work.COPY),
    "PRelu": Operator(_ACTIVATION, Work.COPY),
    "Pad": Operator(_T.SELECTS, Work.COPY),
    "Pow": Operator(_T.POINTWISE, Work.MULTIPLY),
    "Reciprocal": Operator(_T.POINTWISE, Work.CURVE),
    "ReduceMax": Operator(_T.SELECTS, Work.EXTREME),
    "ReduceMean": Operator(work=Work.ADD, instead="Average over whole maps with GlobalAveragePool."),
    "ReduceMin": Operator(work=Work.EXTREME),
    "ReduceSum": Operator(work=Work.ADD),
    "Relu": Operator(_ACTIVATION, Work.COPY),
    "Reshape": Operator(_VIEW, Work.COPY),
    "Resize": Operator(_T.RESIZES | _T.SELF_SCALING | _T.WHOLE_TENSOR, Work.RESIZE),
    "Scan": Operator(_T.CONTROL_FLOW),
    "SequenceMap": Operator(_T.CONTROL_FLOW),
    "Sigmoid": Operator(
        _T.POINTWISE | _T.GIVES_SCORES, Work.CURVE, "Retrain with Relu or LeakyRelu; leave a final Sigmoid to the host."
    ),
    "Sign": Operator(_T.POINTWISE, Work.COPY),
    "Slice": Operator(_MOVE, Work.SLICE),
    "Softmax": Operator(_T.GIVES_SCORES | _T.NORMALIZES_SCORES | _T.WHOLE_TENSOR, Work.NORMALIZE),
    "Softplus": Operator(_T.POINTWISE, instead=_USE_RELU),
    "SpaceToDepth": Operator(_MOVE, Work.COPY),
    "Split": Operator(_MOVE, Work.SLICE),
    "Sqrt": Operator(_T.POINTWISE, Work.CURVE),
    "Squeeze": Operator(_VIEW, Work.COPY),
    "Sub": Operator(_PAIR | _T.LEADS_PASS, Work.ADD),
    "Sum": Operator(_T.POINTWISE | _T.COMMUTATIVE),
    "Tanh": Operator(_T.POINTWISE, Work.CURVE),
    "Transpose": Operator(_MOVE | _T.WHOLE_TENSOR, Work.TRANSPOSE),
    "Unsqueeze": Operator(_VIEW, Work.COPY),
    "Upsample": Operator(_T.RESIZES | _T.WHOLE_TENSOR, Work.RESIZE),
}
_UNKNOWN = Operator()
_TRAIT_BITS = {name: row.traits.value for name, row in OPERATORS.items()}  # Flag's own arithmetic is slow


def operator_row(op: str) -> Operator:
    """An operator without a row has no traits and no known cost."""
    return OPERATORS.get(op, _UNKNOWN)


def has_trait(op: str, traits: Trait) -> bool:
    """Whether the operator has any of these traits."""
    return bool(_TRAIT_BITS.get(op, 0) & traits._value_)
