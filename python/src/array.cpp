#include "array.hpp"

#define NPY_NO_DEPRECATED_API NPY_1_23_API_VERSION
#include <numpy/arrayobject.h>

#include <algorithm>
#include <bit>
#include <optional>
#include <unordered_map>
#include <vector>

namespace lanewise::python {
namespace {

using Code = nb::dlpack::dtype_code;

// The start of DLPack's table of C functions, which spares a call of __dlpack__.
struct ExchangeApi {
    std::uint32_t major;
    std::uint32_t minor;
    std::array<void*, 4> unused;
    int (*view)(void* object, nb::dlpack::dltensor* tensor);
};

// Its objects are never released, since the interpreter ends before they would be.
struct Torch {
    nb::handle module;
    nb::handle tensor_type = nb::getattr(module, "Tensor").release();
    nb::handle requires_grad = PyUnicode_InternFromString("requires_grad");
    nb::handle is_neg = PyUnicode_InternFromString("is_neg");
    const ExchangeApi* exchange = nullptr;
};

// Null until somebody else has imported PyTorch.
const Torch* torch() {
    static Torch* found = nullptr;
    if (found != nullptr) return found;
    const nb::handle module = PyDict_GetItemString(PyImport_GetModuleDict(), "torch");
    if (!module.is_valid() || !nb::hasattr(module, "Tensor")) return nullptr;
    found = new Torch{module.inc_ref()};
    const nb::object table =
        nb::getattr(found->tensor_type, "__dlpack_c_exchange_api__", nb::none());
    if (PyCapsule_IsValid(table.ptr(), "dlpack_exchange_api") != 0) {
        const auto* api = static_cast<const ExchangeApi*>(nb::borrow<nb::capsule>(table).data());
        if (api->major == 1 && api->view != nullptr) found->exchange = api;
    }
    return found;
}

bool is_instance(nb::handle object, nb::handle type) {
    return PyObject_TypeCheck(object.ptr(), reinterpret_cast<PyTypeObject*>(type.ptr())) != 0;
}

std::optional<DataType> type_of(Code code, int bits) {
    struct Row {
        Code code;
        DataType type;
    };
    static constexpr std::array<Row, 10> rows{{
        {Code::Float, f32},
        {Code::Bfloat, bf16},
        {Code::Float, f16},
        {Code::Int, s8},
        {Code::UInt, u8},
        {Code::Bool, u8},
        {Code::Int, s32},
        {Code::Int, s64},
        {Code::Float8_E4M3FN, f8_e4m3},
        {Code::Float8_E5M2, f8_e5m2},
    }};
    for (const Row& row : rows) {
        if (row.code == code && bits_of(row.type) == bits) return row.type;
    }
    return std::nullopt;
}

// From a format of the module `struct`. Both architectures are little-endian.
std::optional<Code> code_of(std::string_view format) {
    if (format.find_first_of("@=<") == 0) format.remove_prefix(1);
    if (format.size() != 1) return std::nullopt;
    if (format.find_first_of("efd") == 0) return Code::Float;
    if (format.find_first_of("bhilqn") == 0) return Code::Int;
    if (format == "B") return Code::UInt;
    if (format == "?") return Code::Bool;
    return std::nullopt;
}

}  // namespace

void load_numpy() {
    if (_import_array() != 0) throw nb::python_error();
}

nb::object plain_number(nb::handle object) {
    if (PyArray_IsScalar(object.ptr(), Bool)) return nb::bool_(object);
    if (PyArray_IsScalar(object.ptr(), Integer)) return nb::int_(object);
    if (PyArray_IsScalar(object.ptr(), Floating)) return nb::float_(object);
    return nb::borrow(object);
}

nb::object NumPyAllocator::operator()() const {
    auto* descriptor = reinterpret_cast<PyArray_Descr*>(dtype.inc_ref().ptr());
    PyObject* array =
        PyArray_NewFromDescr(&PyArray_Type, descriptor, static_cast<int>(shape.size()),
                             shape.data(), strides.data(), nullptr, 0, nullptr);
    if (array == nullptr) throw nb::python_error();
    return nb::steal(array);
}

void refuse_type(std::string_view subject, std::string_view type) {
    raise_type_error(subject, " is ", type,
                     ", which Lanewise does not support. Convert to float32, as by "
                     "x.astype(numpy.float32) or x.float(). The other types are bfloat16, float16, "
                     "float8_e4m3fn, float8_e5m2, int8, uint8 and int32, in native byte order");
}

Array::Array(nb::handle object, ArrayName name, bool written)
    : object_(nb::borrow(object)), name_(name), written_(written) {
    if (PyArray_Check(object.ptr())) {
        read_numpy();
    } else if (torch() != nullptr && is_instance(object, torch()->tensor_type)) {
        read_torch();
    } else if (!read_buffer()) {
        import_dlpack();
    }
    if (written && is_boolean_)
        raise_type_error(name.to_string(), " is bool, which is only read. Give a uint8 array");
}

// The buffer protocol would double the cost of a small call, and cannot name the types of
// ml_dtypes.
void Array::read_numpy() {
    auto* array = reinterpret_cast<PyArrayObject*>(object_.ptr());
    const int number = PyArray_TYPE(array);
    const nb::handle dtype = reinterpret_cast<PyObject*>(PyArray_DESCR(array));
    static std::unordered_map<int, DataType> known;
    const auto found = known.find(number);
    if (found != known.end() && PyArray_ISNOTSWAPPED(array)) {
        type_ = found->second;
    } else {
        type_ = data_type_of(dtype, name_.to_string());
        if (bits_of(type_) < 8) {
            raise_type_error(name_.to_string(), " is ", dtype_name(type_),
                             " with a byte for each element. Pack two into each byte of a uint8 "
                             "array, and give that to a plan");
        }
        known.emplace(number, type_);
    }
    is_boolean_ = number == NPY_BOOL;
    if (written_ && !PyArray_ISWRITEABLE(array)) reject(name_.to_string(), " is read-only");
    take_layout(PyArray_DATA(array), PyArray_NDIM(array), PyArray_DIMS(array),
                PyArray_STRIDES(array), bits_of(type_) / 8);
}

void Array::read_torch() {
    is_torch_ = true;
    const Torch& names = *torch();
    const bool requires_grad = nb::getattr(object_, names.requires_grad).is(Py_True);
    if (requires_grad && names.module.attr("is_grad_enabled")().is(Py_True)) {
        raise_type_error(name_.to_string(),
                         " requires grad, but autograd does not record this call. Give x.detach(), "
                         "call under torch.no_grad(), or use torch.compile(backend=\"lanewise\")");
    }
    if (object_.attr(names.is_neg)().is(Py_True))
        raise_type_error(name_.to_string(), " is negated lazily. Give x.resolve_neg()");

    nb::dlpack::dltensor tensor;
    if (names.exchange != nullptr && names.exchange->view(object_.ptr(), &tensor) == 0) {
        take_dlpack(tensor);
    } else {
        PyErr_Clear();
        import_dlpack();
    }

    // A fake tensor's address is its offset from null.
    const auto offset = nb::cast<std::intptr_t>(object_.attr("storage_offset")());
    if (offset != 0 && reinterpret_cast<std::intptr_t>(data_) == offset * bits_of(type_) / 8 &&
        std::ranges::count(shape(), 0) == 0) {
        raise_type_error(name_.to_string(), " has no memory of its own. Give a plain tensor");
    }
}

bool Array::read_buffer() {
    if (PyObject_GetBuffer(object_.ptr(), &buffer_, PyBUF_RECORDS_RO) != 0) {
        PyErr_Clear();
        return false;
    }
    const std::string_view format = buffer_.format != nullptr ? buffer_.format : "B";
    const std::optional<Code> code = code_of(format);
    const auto type = code ? type_of(*code, 8 * static_cast<int>(buffer_.itemsize)) : std::nullopt;
    if (!type) refuse_type(name_.to_string(), join("a buffer of the format '", format, "'"));
    type_ = *type;
    is_boolean_ = code == Code::Bool;
    if (written_ && buffer_.readonly != 0) reject(name_.to_string(), " is read-only");
    take_layout(buffer_.buf, buffer_.ndim, buffer_.shape, buffer_.strides, buffer_.itemsize);
    return true;
}

void Array::import_dlpack() {
    const nb::object source = is_torch_ ? object_.attr("detach")() : object_;
    if (!nb::hasattr(source, "__dlpack__") || !nb::try_cast(source, imported_, false)) {
        raise_type_error(name_.to_string(), " is a ", class_of(object_),
                         " that shares no strided memory by DLPack or the buffer protocol. Give an "
                         "array on the CPU, such as numpy.asarray(x, numpy.float32)");
    }
    if (nb::ndarray<> writable; written_ && !nb::try_cast(source, writable, false))
        reject(name_.to_string(), " is read-only");
    take_dlpack({.data = const_cast<void*>(imported_.data()),
                 .device = {imported_.device_type(), imported_.device_id()},
                 .ndim = static_cast<std::int32_t>(imported_.ndim()),
                 .dtype = imported_.dtype(),
                 .shape = const_cast<std::int64_t*>(imported_.shape_ptr()),
                 .strides = const_cast<std::int64_t*>(imported_.stride_ptr())});
}

void Array::take_dlpack(const nb::dlpack::dltensor& tensor) {
    const int device = tensor.device.device_type;
    if (device != nb::device::cpu::value && device != nb::device::cuda_host::value)
        raise_type_error(name_.to_string(), " is not on the CPU. Move it there, as by x.cpu()");
    const auto code = static_cast<Code>(tensor.dtype.code);
    const std::optional<DataType> type = type_of(code, tensor.dtype.bits);
    if (!type || tensor.dtype.lanes != 1) {
        const nb::object dtype = nb::getattr(object_, "dtype", nb::str("of a type"));
        refuse_type(name_.to_string(), nb::str(dtype).c_str());
    }
    type_ = *type;
    is_boolean_ = code == Code::Bool;
    take_layout(static_cast<std::byte*>(tensor.data) + tensor.byte_offset, tensor.ndim,
                tensor.shape, tensor.strides, 1);
}

template <class Integer>
void Array::take_layout(void* data, int rank, const Integer* shape, const Integer* strides,
                        std::int64_t unit) {
    if (rank > max_rank) {
        reject(name_.to_string(), " has ", std::to_string(rank), " dimensions, but may have ",
               std::to_string(max_rank));
    }
    data_ = data;
    rank_ = rank;
    const bool empty = std::find(shape, shape + rank, 0) != shape + rank;
    const int shift = std::countr_zero(static_cast<std::uint64_t>(unit));
    bool aligned =
        empty || (reinterpret_cast<std::uintptr_t>(data) & (bits_of(type_) / 8 - 1)) == 0;
    std::int64_t row_major = unit;
    for (int dim = rank - 1; dim >= 0; --dim) {
        const bool unused = empty || shape[dim] == 1;
        const std::int64_t stride = unused ? 0 : strides != nullptr ? strides[dim] : row_major;
        aligned = aligned && (stride & (unit - 1)) == 0;
        shape_[dim] = shape[dim];
        strides_[dim] = stride >> shift;
        if (strides == nullptr) row_major *= shape[dim];
    }
    if (!aligned) {
        reject(name_.to_string(), " has an address or a stride that is no multiple of the size of ",
               dtype_name(type_), ". Give a copy, such as x.copy()");
    }
}

Tensor Array::tensor() const {
    const Dims sizes(shape().begin(), shape().end());
    if (std::ranges::find(sizes, 0) != sizes.end()) return Tensor::dense(type_, sizes);
    return Tensor::strided(type_, sizes, {strides().begin(), strides().end()});
}

Layout::Range Array::addresses() const {
    const std::int64_t width = bits_of(type_) / 8;
    const auto origin = reinterpret_cast<std::intptr_t>(data_);
    Layout::Range range{origin, origin + width};
    for (std::size_t dim = 0; dim < rank_; ++dim) {
        if (shape_[dim] == 0) return {};
        (strides_[dim] < 0 ? range.begin : range.end) += (shape_[dim] - 1) * strides_[dim] * width;
    }
    return range;
}

nb::object Array::as_numpy() const {
    const std::vector<std::size_t> sizes(shape().begin(), shape().end());
    const nb::dlpack::dtype integer{static_cast<std::uint8_t>(Code::UInt),
                                    static_cast<std::uint8_t>(bits_of(type_)), 1};
    return nb::ndarray<nb::numpy>(data_, rank_, sizes.data(), {}, strides_.data(), integer)
        .cast(nb::rv_policy::reference);
}

void Array::refuse_overlap(const Array& other) const {
    const Layout::Range own = addresses();
    const Layout::Range theirs = other.addresses();
    if (own.end <= theirs.begin || theirs.end <= own.begin) return;
    const bool same = data_ == other.data_ && std::ranges::equal(strides(), other.strides()) &&
                      std::ranges::equal(shape(), other.shape());
    if (same || !nb::module_::import_("numpy")
                     .attr("shares_memory")(as_numpy(), other.as_numpy())
                     .is(Py_True))
        return;
    reject(name_.to_string(), " overlaps ", other.name_.argument, ". Give a copy of one");
}

void Array::announce_writing() const {
    if (is_torch_)
        torch()->module.attr("autograd").attr("graph").attr("increment_version")(object_);
}

}  // namespace lanewise::python
