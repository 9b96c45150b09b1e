"""Small prototxts for transplants."""


def chain(path, shape, *layers):
    """Each layer is `(name, type, parameters)` and reads the one before. The input is x, and the last top is y."""
    dims = " ".join(f"dim: {size}" for size in shape)
    lines = [f'layer {{ name: "x" type: "Input" top: "x" input_param {{ shape {{ {dims} }} }} }}']
    bottom = "x"
    for index, (name, kind, parameters) in enumerate(layers, 1):
        top = "y" if index == len(layers) else f"blob{index}"
        lines.append(f'layer {{ name: "{name}" type: "{kind}" bottom: "{bottom}" top: "{top}" {parameters} }}')
        bottom = top
    path.write_text("\n".join(lines) + "\n")
    return path


def conv(name, outputs, kernel, extra="", kind="Convolution"):
    return name, kind, f"convolution_param {{ num_output: {outputs} kernel_size: {kernel} {extra} }}"


def dense(name, outputs, extra=""):
    return name, "InnerProduct", f"inner_product_param {{ num_output: {outputs} {extra} }}"


def batch_norm(name):
    return name, "BatchNorm", "batch_norm_param { eps: 0.001 }"


def scale(name):
    return name, "Scale", "scale_param { bias_term: true }"
