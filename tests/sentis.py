"""What Unity's Sentis can import."""

import onnx

# From "Supported ONNX operators" in the Sentis manual: some that run on all its backends.
SENTIS = """Abs Add And ArgMax ArgMin Cast Clip Concat Constant Conv Div Equal Exp Expand Flatten
Gather Gemm GlobalAveragePool Greater GreaterOrEqual Identity IsInf IsNaN Less LessOrEqual Log
MatMul Max MaxPool Min Mul Neg Not Or Pad Pow Reciprocal ReduceMax ReduceMean ReduceMin ReduceSum
ReduceSumSquare Relu Reshape Sigmoid Slice Softmax Split Sqrt Squeeze Sub Tanh Transpose Unsqueeze
Where"""
SENTIS += " TopK"  # for medians; the manual lists it for every backend but GPUPixel


def assert_sentis_accepts(content):
    model = onnx.load_from_string(content)
    ((domain, opset),) = [(found.domain, found.version) for found in model.opset_import]
    assert domain == ""
    assert 7 <= opset <= 15
    assert {node.op_type for node in model.graph.node} <= set(SENTIS.split())
    assert not model.graph.sparse_initializer
    kinds = {onnx.TensorProto.FLOAT, onnx.TensorProto.INT32, onnx.TensorProto.INT64}
    assert all(c.data_type in kinds and len(c.dims) <= 8 for c in model.graph.initializer)
