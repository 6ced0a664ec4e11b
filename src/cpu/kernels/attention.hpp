#pragma once

#include <array>
#include <string>

#include "cpu/jit/builder.hpp"

// Attention takes a panel of queries through the keys, a block at a time. Each query carries its
// largest score so far, the sum of its weights exp(score - largest), and the sums of the values
// with those weights. A larger score scales down what was summed before it.
namespace lanewise::cpu {

// A matrix of f32 in scratch memory with a row for each query of a panel. Strides are in bytes.
struct PanelMatrix {
    Index lines = 0;  // The vectors of one stream.
    Index line_stride = 0;
    Index stream_stride = 0;
    Index row_stride = 0;
    Index column_stride = 0;
    Index bytes = 0;

    [[nodiscard]] jit::Address at(jit::Int base, Index line, int stream) const {
        return {base, line * line_stride + stream * stream_stride};
    }
};

// Across: a stream of vectors holds one query in each lane. Along: a stream is one query.
struct QueryPanel {
    bool across = true;
    int streams = 1;
    int lanes = 0;
    Index width = 0;  // Of the values.

    // The most keys at a time, in whole vectors.
    [[nodiscard]] Index block() const { return round_up(across ? 96 : 256, lanes); }

    [[nodiscard]] PanelMatrix matrix(Index columns) const;
    [[nodiscard]] PanelMatrix scores() const { return matrix(block()); }
    [[nodiscard]] PanelMatrix outputs() const { return matrix(width); }

    // What the queries carry, their "totals", is a vector for each stream of largest scores, the
    // same of sums of weights, and the outputs. They start as the lowest f32, 0 and 0.
    [[nodiscard]] Index sums_offset() const { return Index{4} * lanes * streams; }
    [[nodiscard]] Index outputs_offset() const { return 2 * sums_offset(); }
    [[nodiscard]] Index totals_bytes() const { return outputs_offset() + outputs().bytes; }

    [[nodiscard]] std::string name() const;
};

// Keys or values: a row for each, with its elements adjacent.
struct KeyRows {
    const std::byte* data = nullptr;
    Index stride = 0;
    Index count = 0;
};

// Memory that will be read soon: a stack of columns, each a cache line wide and as tall as a block.
// A panel that lies across prefetches one column during each tile of its outputs.
class Errands {
public:
    struct Column {
        const std::byte* top;
        Index stride;
    };

    Errands() { columns_[0] = {reinterpret_cast<const std::byte*>(this), 0}; }

    // Columns of this `height` for the first rows of a matrix. What does not fit is left out.
    void push(const std::byte* rows, Index stride, Index row_bytes, Index height);

    // Generates a pop from the Errands at an address. The lowest column stays.
    static jit::Address pop(jit::Builder& b, jit::Int errands);

private:
    Index last_ = 0;
    std::array<Column, 96> columns_;
};

// The scores of a panel that lies along. Those of one that lies across are a Brgemm.
struct ScoresKernel {
    struct Arguments {
        const std::byte* queries = nullptr;  // With zeros past `depth`.
        KeyRows keys{};
        std::byte* scores = nullptr;
    };

    QueryPanel panel;
    Index depth = 0;
    DataType key = f32;

    [[nodiscard]] std::string name() const;
    void generate(jit::Builder& b) const;
};

enum class MaskKind : std::uint8_t { none, boolean, additive };

// The value in a mask that hides a key.
float hiding_value(MaskKind kind);

// Turns a block's scores into weights, and adds its values to the totals.
struct WeighKernel {
    struct Arguments {
        std::byte* scores = nullptr;
        const std::byte* mask = nullptr;  // Like the scores, or if shared one row of f32.

        // How many of the block's keys each query sees. Null, which only a panel that lies across
        // allows, means all.
        const float* limits = nullptr;

        KeyRows values{};
        std::byte* totals = nullptr;
        Errands* errands = nullptr;
    };

    QueryPanel panel;
    DataType value = f32;  // Always f32 if the panel lies across.
    MaskKind mask = MaskKind::none;
    bool shared_mask = false;

    // A hidden key weighs 0, which lets a NaN or an infinity in its value through. A careful kernel
    // leaves it out, at a third of the speed.
    bool careful = false;

    [[nodiscard]] std::string name() const;
    void generate(jit::Builder& b) const;
};

// The last steps on a panel's totals.
struct TotalsKernel {
    enum class Job : std::uint8_t {
        merge,      // Adds `part`, the totals of other keys.
        normalise,  // Divides the outputs by the sum of the weights, if that is not 0.
    };

    struct Arguments {
        std::byte* totals = nullptr;
        const std::byte* part = nullptr;
    };

    QueryPanel panel;
    Job job = Job::merge;

    [[nodiscard]] std::string name() const;
    void generate(jit::Builder& b) const;
};

// One pass over whole vectors of f32.
struct ScanKernel {
    enum class Job : std::uint8_t { scale, find_other, find_not_finite };

    struct Arguments {
        std::byte* data = nullptr;
        Index bytes = 0;
        float number = 0;         // The factor, or the value that others differ from.
        mutable float found = 0;  // 1 or 0.
    };

    Job job = Job::scale;

    [[nodiscard]] std::string name() const;
    void generate(jit::Builder& b) const;
};

}  // namespace lanewise::cpu
