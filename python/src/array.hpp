#pragma once

#include <nanobind/ndarray.h>

#include <array>
#include <cstdint>
#include <span>
#include <string>

#include "module.hpp"

namespace lanewise::python {

/// What messages call an array: "conv: x".
struct ArrayName {
    std::string_view function;
    std::string_view argument;

    [[nodiscard]] std::string to_string() const { return join(function, ": ", argument); }
};

/// The memory of a Python object that speaks the buffer protocol or DLPack, which is borrowed for
/// the life of this object. It needs the GIL to be made and destroyed.
class Array {
public:
    /// Raises an error that says what to do, if a plan cannot use the object where it lies.
    Array(nb::handle object, ArrayName name, bool written = false);

    [[nodiscard]] ArrayName name() const { return name_; }
    [[nodiscard]] DataType type() const { return type_; }
    [[nodiscard]] void* data() const { return data_; }
    [[nodiscard]] std::span<const std::int64_t> shape() const { return {shape_.data(), rank_}; }

    /// In elements. Those that are never used, for one element or none, are 0.
    [[nodiscard]] std::span<const std::int64_t> strides() const { return {strides_.data(), rank_}; }

    [[nodiscard]] Tensor tensor() const;

    /// A NumPy array of unsigned integers on the same elements, which must not outlive this.
    [[nodiscard]] nb::object as_numpy() const;

    /// Raises an error if the two share an element, unless they are the same view. That case
    /// the plan judges.
    void refuse_overlap(const Array& other) const;

    /// Tells PyTorch that its tensor changes, as its own operators do.
    void announce_writing() const;

private:
    struct Buffer : Py_buffer {
        Buffer() { obj = nullptr; }
        Buffer(const Buffer&) = delete;
        Buffer& operator=(const Buffer&) = delete;
        ~Buffer() { PyBuffer_Release(this); }
    };

    void read_numpy();
    void read_torch();
    bool read_buffer();
    void import_dlpack();
    void take_dlpack(const nb::dlpack::dltensor& tensor);

    /// Null strides are row-major. The others count in `unit`s of an element.
    template <class Integer>
    void take_layout(void* data, int rank, const Integer* shape, const Integer* strides,
                     std::int64_t unit);

    [[nodiscard]] Layout::Range addresses() const;

    nb::object object_;
    ArrayName name_;
    bool written_;
    bool is_torch_ = false;
    bool is_boolean_ = false;
    DataType type_ = f32;
    void* data_ = nullptr;
    std::size_t rank_ = 0;
    std::array<std::int64_t, max_rank> shape_;
    std::array<std::int64_t, max_rank> strides_;
    Buffer buffer_;
    nb::ndarray<nb::ro> imported_;
};

/// Makes NumPy arrays without a call into Python.
struct NumPyAllocator {
    nb::object dtype;  ///< A numpy.dtype.
    Dims shape;
    Dims strides;  ///< In bytes, and without gaps.

    nb::object operator()() const;
};

/// Python's own bool, int or float for a scalar of NumPy. Any other object is returned as it is.
nb::object plain_number(nb::handle object);

/// Must precede any use of the above.
void load_numpy();

/// Raises the TypeError for an array or a dtype, called `subject`, of a type that Lanewise lacks.
[[noreturn]] void refuse_type(std::string_view subject, std::string_view type);

}  // namespace lanewise::python
