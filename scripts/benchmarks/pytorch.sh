# Whole models under torch.compile, beside eager PyTorch, Inductor, ONNX Runtime and OpenVINO.

build_python_package
on_top_of=$pytorch/bin/python need_python_environment runtimes transformers==5.27.1 onnx==1.24.0 \
    onnxscript==0.7.2 onnxruntime==1.32.0 openvino==2026.5.1 ||
    die "pip could not install the other runtimes"
HF_HUB_DISABLE_TELEMETRY=1 "$cache/runtimes/bin/python" "$root/bench/pytorch/models.py" \
    --cache "$cache/models" "$@"
