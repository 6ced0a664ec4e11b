#pragma once

#include <string>

#include "cpu/kernels/reduction.hpp"

// The skeleton of kernels that make several passes over each row: softmax, global pooling.
// Their arithmetic is written once, for vectors that lie along the rows or across them.
namespace lanewise::cpu {

// Where the rows are. `elements` goes along one row.
struct Rows {
    const std::byte* src = nullptr;
    std::byte* dst = nullptr;
    Sweep planes{};
    Sweep rows{};
    Sweep elements{};
};

// How a kernel takes its rows.
struct RowForm {
    // Along: a row's elements are adjacent, and a stream of vectors is one row.
    // Across: the rows are adjacent, and a stream holds one row in each lane.
    bool along = true;
    int streams = 1;  // How many go at once, to hide latency.
    int tail = 0;     // Of the adjacent elements, those beyond whole vectors.
    bool blocked = false;
    DataType src = f32;
    DataType dst = f32;

    static RowForm along_rows(const jit::Target& target, Index length, int streams);
    static RowForm across_rows(const jit::Target& target, Index length, Index rows, int streams);

    [[nodiscard]] std::string name() const;
};

// The rows that a kernel has in hand.
class RowTile {
public:
    // One vector of one stream.
    struct Place {
        jit::Address src;
        jit::Address dst;
        jit::Elements elements;  // Of src.
        jit::Elements dst_elements;
        int stream = 0;
    };

    // Generates the loops over the Rows at an address, with `body` for each tile.
    static void for_each(jit::Builder& b, const RowForm& form, const jit::Address& rows,
                         const std::function<void(const RowTile&)>& body);

    // Combines the terms of each row. A stream's result has it in every lane that the row uses.
    [[nodiscard]] std::vector<jit::Vec> reduce(
        Reduction reduction, const std::function<jit::Vec(const Place&)>& term) const;

    void map(const std::function<void(const Place&)>& visit) const;

    // Where a stream begins.
    [[nodiscard]] Place first(int stream) const { return place(start_, stream, 0, 1); }

    // Asks for the same place in the next tile's src.
    void prefetch_next(const Place& place) const;

private:
    RowTile(jit::Builder& b, const RowForm& form, Pointers start, const Walk& rows,
            const Walk& elements, int count);

    [[nodiscard]] std::vector<int> steps() const;
    [[nodiscard]] Place place(Pointers at, int stream, int vector, int step) const;

    jit::Builder& b_;
    RowForm form_;
    Pointers start_;
    Walk elements_;
    int count_;  // Of rows.
    int streams_;
    std::vector<jit::Int> src_offsets_;
    std::vector<jit::Int> dst_offsets_;
    jit::Int next_;
};

}  // namespace lanewise::cpu
