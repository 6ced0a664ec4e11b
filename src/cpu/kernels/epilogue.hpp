#pragma once

#include <functional>
#include <string>
#include <vector>

#include "cpu/jit/builder.hpp"
#include "ops/problem.hpp"

namespace lanewise::cpu {

// Where a kernel finds one of its epilogue's tensors. Strides are in bytes. It has no initialisers,
// so that a Views costs nothing to declare.
struct View {
    const std::byte* data;
    Index column_stride;
    Index row_stride;
    Index line_stride;  // For kernels whose tiles have a third axis.
};

// Those of dst and then of each operand.
using Views = std::array<View, 1 + max_operands>;

// A block of results in registers, with vectors along its columns.
struct Tile {
    int rows = 0;
    int columns = 0;
    std::vector<jit::Vec> values{};  // Row by row; none is a constant.

    jit::Int views{};  // The address of a Views.
    jit::Int first_column{};

    // The bytes from a view's data to a row. `record` is the address of that view.
    std::function<jit::Int(int view, jit::Address record, int row)> row_offset{};
};

// Generates the end of a kernel: the steps of an epilogue, the conversion and the store.
class EpilogueSpec {
public:
    // Stores sums of this type, unchanged, into adjacent columns.
    explicit EpilogueSpec(DataType sum = f32) : sum_(sum), accesses_{{sum}} {}

    // The epilogue of a problem whose tensors are strided, with vectors along `column_dim` of dst.
    // That dimension alone may lie in blocks, of one vector each. Its column stride is then that of
    // the blocks over their size, and tiles must begin with a block.
    EpilogueSpec(DataType sum, const ops::Problem& problem, int column_dim);

    [[nodiscard]] int views() const { return static_cast<int>(accesses_.size()); }

    [[nodiscard]] std::string name() const;

    // An estimate for one vector.
    [[nodiscard]] double cycles(int lanes) const;

    void generate(jit::Builder& b, Tile tile) const;

private:
    enum class Lanes : std::uint8_t { adjacent, repeated, strided, blocked };

    struct Access {
        DataType type = f32;
        Lanes lanes = Lanes::adjacent;
        bool repeats_rows = false;  // As a bias does.
    };

    class Cursor;

    void combine(jit::Builder& b, Tile& tile, const Step& step, int view) const;
    [[nodiscard]] bool is_affine(Epilogue::const_iterator step, int view) const;
    void apply_affine(jit::Builder& b, Tile& tile, const Step& step, int view) const;

    DataType sum_;
    bool fuses_ = false;  // Whether a scale and the shift behind it may round once for both.
    Epilogue steps_;      // Without their operands.
    std::vector<Access> accesses_;  // By view.
};

// dst and then each operand: the tensors behind a problem's Views.
std::vector<const Tensor*> epilogue_tensors(const ops::Problem& problem);

}  // namespace lanewise::cpu
