#include "peers.hpp"

#include <cublas_v2.h>
#include <cudnn.h>

#include <array>

#include "common/fail.hpp"

namespace lanewise::bench {
namespace {

using cli::fail;

constexpr float one = 1;
constexpr float zero = 0;

void check(cublasStatus_t status) {
    if (status != CUBLAS_STATUS_SUCCESS) fail("cuBLAS: {}", cublasGetStatusString(status));
}

void check(cudnnStatus_t status) {
    if (status != CUDNN_STATUS_SUCCESS) fail("cuDNN: {}", cudnnGetErrorString(status));
}

template <class Object, class Status>
std::shared_ptr<Object> make(Status (*create)(Object**), Status (*destroy)(Object*)) {
    Object* object = nullptr;
    check(create(&object));
    return {object, destroy};
}

void* pointer(gpu::Memory memory) { return reinterpret_cast<void*>(memory.address()); }

cudaDataType blas_type(DataType type) {
    if (type == f32) return CUDA_R_32F;
    return type == bf16 ? CUDA_R_16BF : CUDA_R_16F;
}

cudnnDataType_t dnn_type(DataType type) {
    if (type == f32) return CUDNN_DATA_FLOAT;
    return type == bf16 ? CUDNN_DATA_BFLOAT16 : CUDNN_DATA_HALF;
}

int size_of(const Tensor& tensor, int dim) { return static_cast<int>(tensor.size(dim)); }

// cuBLAS is column-major, so it computes the transposed product.
GpuPeer blas(const Matmul& op, const cli::DeviceTrial& trial, const gpu::Queue& queue) {
    if (op.src.rank() != 2 || op.weights.rank() != 2) fail("cuBLAS is compared on matrices only");
    const auto handle = make(cublasCreate, cublasDestroy);
    check(cublasSetStream(handle.get(), static_cast<cudaStream_t>(queue.handle())));
    const int m = size_of(op.src, 0);
    const int k = size_of(op.src, 1);
    const int n = size_of(op.weights, 1);
    const bool transposed = op.weights.layout != Layout::dense({k, n});
    return {
        "cuBLAS", [=, &trial] {
            const gpu::Arguments& memory = trial.arguments();
            check(cublasGemmEx(handle.get(), transposed ? CUBLAS_OP_T : CUBLAS_OP_N, CUBLAS_OP_N, n,
                               m, k, &one, pointer(memory.weights), blas_type(op.weights.type),
                               transposed ? k : n, pointer(memory.src), blas_type(op.src.type), k,
                               &zero, pointer(memory.dst), blas_type(trial.plan().dst().type), n,
                               CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT));
        }};
}

cudnnTensorFormat_t format_of(const Tensor& tensor) {
    return tensor.layout == Layout::channels_last(tensor.shape()) ? CUDNN_TENSOR_NHWC
                                                                  : CUDNN_TENSOR_NCHW;
}

GpuPeer dnn(const Convolution& op, const cli::DeviceTrial& trial, const gpu::Queue& queue) {
    if (op.src.rank() != 4) fail("cuDNN is compared on 2-D convolutions only");
    const auto handle = make(cudnnCreate, cudnnDestroy);
    check(cudnnSetStream(handle.get(), static_cast<cudaStream_t>(queue.handle())));

    const cudnnTensorFormat_t format = format_of(op.src);
    const auto describe = [&](auto descriptor, auto set, auto first, auto second,
                              const Tensor& tensor) {
        check(set(descriptor.get(), first, second, size_of(tensor, 0), size_of(tensor, 1),
                  size_of(tensor, 2), size_of(tensor, 3)));
        return descriptor;
    };
    const auto image = [&](const Tensor& tensor) {
        return describe(make(cudnnCreateTensorDescriptor, cudnnDestroyTensorDescriptor),
                        cudnnSetTensor4dDescriptor, format, dnn_type(tensor.type), tensor);
    };
    const auto src = image(op.src);
    const auto dst = image(trial.plan().dst());
    const auto weights =
        describe(make(cudnnCreateFilterDescriptor, cudnnDestroyFilterDescriptor),
                 cudnnSetFilter4dDescriptor, dnn_type(op.weights.type), format, op.weights);

    const auto along = [](const Dims& values, std::size_t axis, int fallback) {
        return values.empty() ? fallback
                              : static_cast<int>(values[std::min(axis, values.size() - 1)]);
    };
    const auto windows = make(cudnnCreateConvolutionDescriptor, cudnnDestroyConvolutionDescriptor);
    check(cudnnSetConvolution2dDescriptor(
        windows.get(), along(op.padding, 0, 0), along(op.padding, 1, 0), along(op.stride, 0, 1),
        along(op.stride, 1, 1), along(op.dilation, 0, 1), along(op.dilation, 1, 1),
        CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT));
    check(cudnnSetConvolutionGroupCount(windows.get(), static_cast<int>(op.groups)));
    // For f32, tensor cores would round the inputs.
    check(cudnnSetConvolutionMathType(windows.get(),
                                      op.src.type == f32 ? CUDNN_FMA_MATH : CUDNN_TENSOR_OP_MATH));

    // It times them all, and lists the fastest first.
    std::array<cudnnConvolutionFwdAlgoPerf_t, CUDNN_CONVOLUTION_FWD_ALGO_COUNT> found{};
    int count = 0;
    check(cudnnFindConvolutionForwardAlgorithm(handle.get(), src.get(), weights.get(),
                                               windows.get(), dst.get(), found.size(), &count,
                                               found.data()));
    const cudnnConvolutionFwdAlgoPerf_t best = found.front();
    check(count == 0 ? CUDNN_STATUS_NOT_SUPPORTED : best.status);
    check(cudnnSetConvolutionMathType(windows.get(), best.mathType));
    const gpu::Buffer workspace(queue.device(), best.memory);
    return {"cuDNN", [=, &trial] {
                const gpu::Arguments& memory = trial.arguments();
                check(cudnnConvolutionForward(handle.get(), &one, src.get(), pointer(memory.src),
                                              weights.get(), pointer(memory.weights), windows.get(),
                                              best.algo, pointer(workspace), workspace.size(),
                                              &zero, dst.get(), pointer(memory.dst)));
            }};
}

}  // namespace

GpuPeer peer_of(const cli::Problem& problem, const cli::DeviceTrial& trial,
                const gpu::Queue& queue) {
    if (const auto* op = problem.as<Matmul>(); op != nullptr && op->epilogue.empty())
        return blas(*op, trial, queue);
    if (const auto* op = problem.as<Convolution>(); op != nullptr && op->epilogue.empty())
        return dnn(*op, trial, queue);
    fail(
        "only a matmul and a forward convolution have a peer, and only without a bias or an "
        "epilogue");
}

}  // namespace lanewise::bench
