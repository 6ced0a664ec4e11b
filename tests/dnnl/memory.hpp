#pragma once

#include <memory>

#include "case.hpp"

namespace lanewise::test {

using Descriptor = std::shared_ptr<dnnl_memory_desc>;
using Borrowed = const_dnnl_memory_desc_t;

dnnl_engine_t engine();
dnnl_stream_t stream();

// Throws unless a call that has no reason to fail has succeeded.
void check(dnnl_status_t status, const char* what);

enum class Format {
    any,
    plain,
    channels_last,
    blocked8,  // These two are plain below rank 3 and above rank 5.
    blocked16,
    transposed,  // The last two dimensions.
    reversed,
    gapped,  // Row-major, with room after each row.
    view,    // Sub-memory of a larger plain tensor.
};

struct Tensor {
    Dims dims;
    Type type = dnnl_f32;
    Format format = Format::plain;
    dnnl_format_tag_t tag = dnnl_format_tag_undef;  // Overrides the format.

    int rank() const { return static_cast<int>(dims.size()); }
    Index elements() const;
    Descriptor describe() const;
    std::string to_string() const;

    Tensor in(Format other) const { return {dims, type, other}; }
    Tensor of(Type other) const { return {dims, other, format, tag}; }
};

Descriptor own(dnnl_memory_desc_t descriptor);

template <class Value>
Value query(Borrowed descriptor, dnnl_query_t what) {
    Value value{};
    check(dnnl_memory_desc_query(descriptor, what, &value), "dnnl_memory_desc_query");
    return value;
}

// For dims, strides and the other queries that give an array. Empty if the query fails.
Dims query_array(Borrowed descriptor, dnnl_query_t what);

// The rank that a tag takes, or 0.
int rank_of(dnnl_format_tag_t tag);

bool is_integer(Type type);
double rounded(double value, Type type);
void write_element(void* data, Index offset, Type type, double value);
double read_element(const void* data, Index offset, Type type);

// Multiples of `step`, or any values for a step of 0. The default is about -1 to 1 for floats.
struct Range {
    double low = 0;
    double high = 0;
    double step = 0;
};

Values random_values(Random& random, Index count, Type type, Range range);

// A memory object between guard bytes. Values are in row-major order, whatever the layout.
class Memory {
public:
    // All bits are set, which is NaN in a float, until `write` sets the elements and the padding.
    explicit Memory(Borrowed descriptor);
    Memory(const Memory&) = delete;
    Memory& operator=(const Memory&) = delete;
    ~Memory() { dnnl_memory_destroy(handle_); }

    dnnl_memory_t get() const { return handle_; }

    // These find the elements from the descriptor's queries, and so need a blocked one.
    void write(const Values& values);
    Values read() const;

    // Whether the padding is zero, and the gaps are as they were.
    bool has_clean_padding() const;
    bool has_clean_guards() const;

    dnnl_status_t reorder_to(const Memory& other) const;

private:
    static constexpr std::size_t guard = 128;

    Dims offsets() const;
    bool is_padded() const;

    Borrowed descriptor_ = nullptr;
    std::size_t size_;
    std::vector<std::uint8_t> bytes_;
    std::uint8_t* data_;
    dnnl_memory_t handle_ = nullptr;
};

}  // namespace lanewise::test
