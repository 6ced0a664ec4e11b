#include "gpu/cuda/emitter.hpp"

#include "core/fail.hpp"
#include "gpu/cuda/api.hpp"
#include "gpu/ir/printer.hpp"

namespace lanewise::gpu::cuda {
namespace {

constexpr const char* prelude = R"(typedef unsigned char uchar;
typedef unsigned short ushort;
typedef unsigned int uint;
typedef unsigned long ulong;
#define lane_id() (threadIdx.x % 32)
#define sub_group_id() (threadIdx.x / 32)
#define group_id() blockIdx.x
#define group_barrier __syncthreads
#define from_lane(x, lane) __shfl_sync(0xFFFFFFFF, x, lane)
#define as_float __uint_as_float
#define as_uint __float_as_uint
#define to_i32 __float2int_rn
#define INLINE static __device__ __forceinline__
INLINE float decode_f16(ushort h) { float x; asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(h)); return x; }
INLINE uint encode_f16(float x) { ushort h; asm("cvt.rn.f16.f32 %0, %1;" : "=h"(h) : "f"(x)); return h; }
INLINE uint encode_bf16(float x) { ushort h; asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(h) : "f"(x)); return h; }
INLINE void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }
template <int pending>
INLINE void wait_for_copies() { asm volatile("cp.async.wait_group %0;" :: "n"(pending) : "memory"); }
extern __shared__ __align__(128) uchar shared[];
#define shared_address(offset) ((uint)__cvta_generic_to_shared(shared) + offset)
)";

class CudaPrinter final : public Printer {
public:
    using Printer::Printer;

private:
    [[nodiscard]] std::string heading() const override {
        std::string parameters;
        for (const Parameter& parameter : kernel().parameters) {
            parameters += text("{}uchar* {}", parameters.empty() ? "" : ", ", parameter.name());
        }
        return text("{}\nextern \"C\" __global__ void __launch_bounds__({})\n{}({}) {{\n", prelude,
                    kernel().group_size, entry_of(kernel()), parameters);
    }

    [[nodiscard]] std::string send(const Message& message,
                                   std::span<const Operand> data) const override {
        const MessageType& type = message.type;
        const std::string address = address_of(message);
        if (type.kind == MessageKind::async_copy) return copy_async(message);
        if (type.kind == MessageKind::matrix_rows) {
            return text(
                R"(asm volatile("ldmatrix.sync.aligned.m8n8.x{0}{1}.shared.b16 {{{2}}}, [%{0}];")"
                R"( : {3} : "r"(shared_address({4})) : "memory");)",
                type.count, type.transposed ? ".trans" : "", each(data, "%{1}", ", "),
                each(data, R"("=r"({0}))", ", "), term(message.offset));
        }
        if (type.operation == Operation::prefetch) {
            return text(R"(asm volatile("prefetch.global.{} [%0];" :: "l"{});)",
                        message.cache == Cache::reused ? "L1" : "L2", address);
        }
        if (type.operation == Operation::atomic_add) {
            return text("atomicAdd((float*){}, as_float({}));", address, term(data[0]));
        }

        const std::string whole = data_type(type.unit, type.count);
        const std::string pointer = text("({}*){}", whole, address);
        const bool streams = message.cache == Cache::streaming && type.space == Space::global;
        if (type.operation == Operation::load) {
            const std::string value = streams ? text("__ldcs({})", pointer) : "*" + pointer;
            if (type.count == 1) return text("{} = {};", term(data[0]), value);
            return text("{} v = {}; {}", whole, value, each(data, "{0} = v.{2};", " "));
        }
        const std::string value =
            text("{}{}({})", type.count == 1 ? "" : "make_", whole, each(data, "{0}", ", "));
        return streams ? text("__stcs({}, {});", pointer, value)
                       : text("*{} = {};", pointer, value);
    }

    // Its last operand is how many bytes are read. The others become zeros.
    [[nodiscard]] std::string copy_async(const Message& message) const {
        const int bytes = message.type.unit * message.type.count;
        const bool skips_l1 = bytes == 16 && message.cache != Cache::reused;
        return text(R"(asm volatile("cp.async.{0}.shared.global [%0], [%1], {1}, %2;" :: )"
                    R"("r"(shared_address({2})), "l"{3}, "r"({4} ? {1} : 0) : "memory");)",
                    skips_l1 ? "cg" : "ca", bytes, term(message.shared_offset), address_of(message),
                    term(message.mask));
    }

    [[nodiscard]] std::string multiply(const Instruction& matrix) const override {
        const std::span<const Operand> in = matrix.operands;
        expect(in.size() == 10, "mma.sync takes 4 registers of A, 2 of B and 4 of C");
        return text(
            R"(asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.{0}.{0}.f32 )"
            R"({{%0, %1, %2, %3}}, {{%4, %5, %6, %7}}, {{%8, %9}}, {{%10, %11, %12, %13}};")"
            R"( : {1} : {2}, {3});)",
            lanewise::name_of(static_cast<DataType>(matrix.detail)),
            each(matrix.results, R"("=f"({0}))", ", "), each(in.first(6), R"("r"({0}))", ", "),
            each(in.last(4), R"("f"({0}))", ", "));
    }
};

}  // namespace

std::string emit(const Kernel& kernel) { return CudaPrinter(kernel).print(); }

std::string compile_to_cubin(const std::string& source, int capability) {
    const auto& nvrtc = opened<Nvrtc>();
    Program program = nullptr;
    nvrtc.create(&program, source.c_str(), "lanewise.cu", 0, nullptr, nullptr);
    const Owned owned(program, [&](Program done) { nvrtc.destroy.unchecked(&done); });

    const std::string architecture = text("--gpu-architecture=sm_{}", capability);
    const std::array options = {architecture.c_str(), exact_arithmetic, "--disable-warnings"};
    Size size = 0;
    if (const int status = nvrtc.compile.unchecked(program, options.size(), options.data())) {
        nvrtc.log_size(program, &size);
        std::string log(size, '\0');
        nvrtc.log(program, log.data());
        unsupported("cuda", "a kernel failed to compile for sm_{}, with {}:\n{}", capability,
                    nvrtc.name_of(status), log.c_str());
    }
    nvrtc.cubin_size(program, &size);
    std::string cubin(size, '\0');
    nvrtc.cubin(program, cubin.data());
    return cubin;
}

}  // namespace lanewise::gpu::cuda
