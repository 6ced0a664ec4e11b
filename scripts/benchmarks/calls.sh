# What a Python function costs on a tiny array once its plan is cached, beside PyTorch's.

build_python_package
"$python" "$root/bench/calls.py" "$@"
