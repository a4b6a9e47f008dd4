"""Export the Keras networks to ONNX without their weights, which are attached at run time."""

from functools import partial

import onnx
import tensorflow as tf
import tf2onnx.optimizer

from scripts.export_networks import dinov2, frozen
from skinnb.cnn import convnext, unet
from skinnb.models.backbones import read_backbone_weights
from skinnb.models.onnx_inference import GRAPH_DIRECTORY, name_weights
from skinnb.recipe import VGG_SIZE


def export_graph(name, function, weights, **inputs):
    """Export ``function(weights, *inputs)``, which returns a list. ``inputs`` are shapes."""
    shapes = inputs | {key: weight.shape for key, weight in weights.items()}
    signature = [tf.TensorSpec(shape, name=key) for key, shape in shapes.items()]

    @tf.function(input_signature=signature, autograph=False)
    def traced(*tensors):
        named = dict(zip(weights, tensors[len(inputs) :], strict=True))
        return function(named, *tensors[: len(inputs)])

    model, _ = tf2onnx.convert.from_function(traced, signature, opset=17)
    # Declared as stored elsewhere, the weights are constants that the runtime can rearrange.
    for key, weight in weights.items():
        stored = model.graph.initializer.add(name=key, dims=weight.shape)
        stored.data_type, stored.data_location = stored.FLOAT, stored.EXTERNAL
        stored.external_data.add(key="location", value="given-when-run")
    # A layer's own constants were traced as further inputs.
    used = {name for node in model.graph.node for name in node.input}
    for value, tensor in traced.get_concrete_function().graph.captures:
        if tensor.name in used:
            model.graph.initializer.append(onnx.numpy_helper.from_array(value.numpy(), tensor.name))
    del model.graph.input[len(inputs) :]
    onnx.helper.strip_doc_string(model)
    (GRAPH_DIRECTORY / f"{name}.onnx").write_bytes(model.SerializeToString())


def call_with_weights(model, weights, images):
    values = dict(zip(map(id, model.weights), weights.values(), strict=True))
    parts = (model.trainable_variables, model.non_trainable_variables)
    return [model.stateless_call(*([values[id(v)] for v in part] for part in parts), images)[0]]


if __name__ == "__main__":
    # These rewrite the GELU and the layer normalisation, so that ONNX Runtime cannot fuse them.
    tf2onnx.tf_loader.tf_optimize_grappler = lambda inputs, outputs, graph: graph
    for optimiser in ("optimize_transpose", "global_pool_optimizer"):
        del tf2onnx.optimizer._optimizers[optimiser]
    image_shape = (1, None, None, 3)
    export_graph(
        "convnext",
        convnext.compute_stage_maps,
        read_backbone_weights("convnext"),
        images=image_shape,
    )
    positions_shape = (None, dinov2.WIDTH)
    export_graph(
        "dinov2",
        dinov2.compute_block_tokens,
        read_backbone_weights("dinov2"),
        images=image_shape,
        positions=positions_shape,
    )
    for name, model, images in (
        ("unet", unet.build_model(), (4, *unet.SIZE, 3)),
        ("vgg16", frozen.select_convolutions(frozen.build_model()), (1, *VGG_SIZE, 3)),
    ):
        export_graph(
            name, partial(call_with_weights, model), name_weights(model.weights), images=images
        )
