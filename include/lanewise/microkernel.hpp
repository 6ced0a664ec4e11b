#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "lanewise/epilogue.hpp"
#include "lanewise/plan.hpp"

/// Kernels for people who write their own loops and threads.
///
/// A kernel is an immutable value, which any number of threads may call at once. A call allocates
/// nothing, takes no lock and starts no thread. Unlike a plan it runs under the caller's
/// floating-point mode, and checks its pointers only against null.
namespace lanewise::microkernel {

/// How many consecutive elements along K of one column of B lie together, for these types of A and
/// B: 4 for 8-bit integers, 2 if both are bf16, and otherwise 1. It is the same on every target.
/// With v for this number, element (k, n) of B lies at
///
///     (k / v) * ldb * v + n * v + k % v
///
/// and K is padded with zeros to a multiple of v.
LANEWISE_API int interleave(DataType a, DataType b);

/// Whether B must be packed. If not, any row-major matrix will do.
inline bool needs_packing(DataType a, DataType b) { return interleave(a, b) > 1; }

/// The batch-reduce product: C = A_0 B_0 + A_1 B_1 + ..., with all sizes built into the kernel.
///
/// A and B both have floating-point types, and C is f32; or both are s8 or u8, and C is s32 and
/// exact while it fits. Each sum is taken in sequence, so its error grows with K times the batch.
struct Brgemm {
    /// How a call finds its pairs of matrices.
    enum class Batch : std::uint8_t {
        stride,     ///< Each lies `a_stride` or `b_stride` behind the one before.
        offsets,    ///< By a list of BrgemmKernel::Offsets.
        addresses,  ///< By a list of BrgemmKernel::Addresses.
    };

    /// Each A is M x K and row-major, each B is K x N, and C is M x N and row-major.
    std::int64_t m = 0;
    std::int64_t n = 0;
    std::int64_t k = 0;
    DataType a_type = f32;
    DataType b_type = f32;

    /// The elements from one row to the next; for B see `interleave`. 0 means K, N and N.
    std::int64_t lda = 0;
    std::int64_t ldb = 0;
    std::int64_t ldc = 0;

    /// Whether the sum starts from what C holds.
    bool accumulate = false;

    Batch batch = Batch::stride;
    std::int64_t a_stride = 0;  ///< For Batch::stride: the bytes from one matrix to the next.
    std::int64_t b_stride = 0;

    /// Its operands broadcast to (M, N), and a bias runs along N.
    Epilogue epilogue{};

    /// An (M, N) tensor of any strides and type that takes the result. C is then never written, and
    /// is read only to accumulate. Without it the result goes to C.
    std::optional<Tensor> dst{};
};

/// The generated code of a Brgemm. Copies are cheap.
class LANEWISE_API BrgemmKernel {
public:
    struct State;  ///< The library's own.

    /// In bytes, from Arguments::a and Arguments::b.
    struct Offsets {
        std::int64_t a = 0;
        std::int64_t b = 0;
    };

    /// One pair of matrices.
    struct Addresses {
        const void* a = nullptr;
        const void* b = nullptr;
    };

    /// The memory of one call.
    struct Arguments {
        const void* a = nullptr;  ///< Unless the batch is by addresses.
        const void* b = nullptr;
        void* c = nullptr;

        /// The size of the batch, 0 or more, and a list of that length if the batch is by one.
        std::int64_t count = 1;
        const Offsets* offsets = nullptr;
        const Addresses* addresses = nullptr;

        void* dst = nullptr;                      ///< If there is a Brgemm::dst.
        std::span<const void* const> operands{};  ///< Those of the epilogue.
    };

    /// An empty kernel, to be assigned later. Its other members throw Error.
    BrgemmKernel() = default;

    /// Checks the description, and fetches or generates the code. Of the options, only the target
    /// counts.
    explicit BrgemmKernel(const Brgemm& brgemm, const PlanOptions& options = {});

    explicit operator bool() const { return state_ != nullptr; }

    /// Computes on the calling thread. What it writes must overlap no A or B.
    void operator()(const Arguments& arguments) const;

    /// For people to read: the description, the target and the tiles.
    [[nodiscard]] std::string explain() const;

    /// Its IR and its machine code.
    [[nodiscard]] KernelListing listing() const;

private:
    std::shared_ptr<const State> state_;
};

/// Copies a K x N matrix into panels that are each a B for Brgemm, with ldb = `panel_width`. Panel
/// p holds the columns from p * panel_width on. What lies past the last row and column is zero.
struct Pack {
    std::int64_t k = 0;
    std::int64_t n = 0;
    DataType src_type = f32;  ///< Any type of 8 to 32 bits.
    DataType dst_type = f32;  ///< Brgemm::b_type.

    /// If so, src holds N rows of K elements.
    bool transposed = false;

    /// The elements from one row of src to the next. 0 means that there is no gap.
    std::int64_t ld = 0;

    int panel_width = 64;  ///< 16, 32, 48 or 64.

    /// Brgemm::a_type, if it is not `dst_type`.
    std::optional<DataType> a_type{};
};

/// The generated code of a Pack. Copies are cheap.
class LANEWISE_API PackKernel {
public:
    struct State;  ///< The library's own.

    /// Each is as in BrgemmKernel.
    PackKernel() = default;
    explicit PackKernel(const Pack& pack, const PlanOptions& options = {});

    explicit operator bool() const { return state_ != nullptr; }

    /// Writes exactly bytes(). The two must not overlap.
    void operator()(const void* src, void* dst) const;

    /// Of all the panels, and from one to the next.
    [[nodiscard]] std::size_t bytes() const;
    [[nodiscard]] std::size_t panel_bytes() const;

    /// For people to read.
    [[nodiscard]] std::string explain() const;

private:
    std::shared_ptr<const State> state_;
};

}  // namespace lanewise::microkernel
