#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "core/epilogue.hpp"
#include "cpu/jit/builder.hpp"

// One pass over a nest of loops. At each point a formula reads some tensors and gives values for
// others, which are stored or folded into sums. Reductions and normalisations are made of these.
namespace lanewise::cpu::passes {

// The names of a pass's tensors.
// clang-format off
enum class Slot : std::uint8_t {
    none,
    // The caller's.
    src, dst, dst_gradient, weights, bias, mean, variance, weights_gradient, bias_gradient,
    // Tables in the workspace.
    first_cell_sum, second_cell_sum, first_sum, second_sum, centre, scale, shift, slope, intercept,
    misfit,
    // The results of the parts of a pass, before they are merged.
    parts,
    // Those that the steps read, in order, from here on.
    operands,
};
// clang-format on

inline constexpr int slot_count = static_cast<int>(Slot::operands) + max_operands;

constexpr Slot operator+(Slot slot, int more) { return Slot(static_cast<int>(slot) + more); }

// What a formula sees of one vector of points.
class Point {
public:
    explicit Point(jit::Builder& builder) : b(builder) {}
    Point(const Point&) = delete;
    Point& operator=(const Point&) = delete;
    virtual ~Point() = default;

    [[nodiscard]] virtual bool reads(Slot slot) const = 0;
    [[nodiscard]] virtual jit::Vec operator[](Slot slot) = 0;
    [[nodiscard]] virtual jit::Vec parameter(int number) const = 0;

    // Gives `value`, times `factor` if there is one. A slot that the pass does not write is
    // ignored.
    virtual void give(Slot slot, jit::Vec value, std::optional<jit::Vec> factor = {}) = 0;

    jit::Builder& b;
};

// The default gives each result the input of the same number.
struct Formula {
    const char* name = "copy";
    void (*apply)(Point&) = nullptr;
};

enum class Fold : std::uint8_t { none, sum, integer_sum, product, maximum, minimum };

// The innermost loop goes through columns or rows. Vectors lie along the columns, and a tile has
// several rows. If columns are folded, each row's lanes are combined at the end.
struct PassKernel {
    static constexpr int most_tensors = 10 + max_operands;

    struct Arguments {
        std::array<std::byte*, most_tensors> data;

        // For each loop its extent and each tensor's stride in bytes. A last such row has, after
        // one unused number, how far ahead each tensor is prefetched.
        const Index* loops;
        std::array<float, 2> parameters;
    };

    enum class Lanes : std::uint8_t { adjacent, repeated, strided };

    struct Access {
        Slot slot{};
        DataType type = f32;
        Lanes lanes = Lanes::adjacent;
        std::uint64_t moves = 0;  // A bit for each loop along which its stride is not 0.
        Index row_stride = 0;     // If it is built in.
        bool prefetched = false;
        bool streamed = false;  // For a result of f32 whose rows are whole cache lines.
    };

    Formula formula{};
    Epilogue steps{};  // Applied to the first result. They hold no tensors.

    std::vector<Access> tensors{};  // The results come first.
    int results = 0;

    Fold fold = Fold::none;  // Integer sums read and write their elements without conversion.
    bool blocked = false;    // Whether a lane may get more than sum_block terms.
    bool continues = false;  // Whether what the results hold is folded in too.

    int loops = 0;
    int kept_loops = 0;  // The others, inside these, are folded.
    int row_loop = 0;
    int column_loop = 0;

    int rows = 1;     // Of a tile. Where columns are folded, 1 or 4.
    int columns = 0;  // Of a whole tile; 0 if there is only the tail.
    int tail = 0;     // The columns left over, if any are.

    [[nodiscard]] std::string name() const;
    void generate(jit::Builder& b) const;
};

}  // namespace lanewise::cpu::passes
