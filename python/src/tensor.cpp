#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <array>
#include <optional>

#include "array.hpp"

// The class Tensor, and the names of the types.
namespace lanewise::python {
namespace {

struct NamedType {
    DataType type;
    const char* name;
};

constexpr std::array<NamedType, 12> named_types{{
    {f32, "float32"},
    {bf16, "bfloat16"},
    {f16, "float16"},
    {f8_e4m3, "float8_e4m3fn"},
    {f8_e5m2, "float8_e5m2"},
    {s8, "int8"},
    {u8, "uint8"},
    {s32, "int32"},
    {s64, "int64"},
    {s4, "int4"},
    {u4, "uint4"},
    {u8, "bool"},
}};

std::string spelling_of(nb::handle dtype) {
    // A scalar type, such as numpy.float32, prints as a class.
    const nb::object printable =
        dtype.is_type() ? nb::module_::import_("numpy").attr("dtype")(dtype) : nb::borrow(dtype);
    const std::string name = nb::str(printable).c_str();
    return name.substr(name.starts_with("torch.") ? name.find('.') + 1 : 0);
}

using Integers = nb::typed<nb::tuple, int, nb::ellipsis>;

Integers shape_of(const Tensor& tensor) { return nb::tuple(nb::cast(tensor.shape())); }

Integers strides_of(const Tensor& tensor) {
    Dims strides(tensor.rank());
    for (int dim = 0; dim < tensor.rank(); ++dim) strides[dim] = tensor.layout.stride(dim);
    return nb::tuple(nb::cast(strides));
}

nb::tuple fields_of(const Tensor& tensor) {
    return nb::make_tuple(dtype_name(tensor.type), shape_of(tensor), strides_of(tensor));
}

void construct(Tensor* self, nb::handle dtype, const Dims& shape,
               const std::optional<Dims>& strides) {
    const DataType type = data_type_of(dtype, "dtype");
    new (self)
        Tensor(strides ? Tensor::strided(type, shape, *strides) : Tensor::dense(type, shape));
}

}  // namespace

DataType data_type_of(nb::handle dtype, std::string_view subject) {
    const std::string spelling = spelling_of(dtype);
    for (const auto& [type, name] : named_types) {
        if (spelling == name) return type;
    }
    refuse_type(subject, spelling);
}

const char* dtype_name(DataType type) {
    for (const NamedType& named : named_types) {
        if (named.type == type) return named.name;
    }
    return "";
}

void bind_tensor(nb::module_& module) {
    nb::class_<Tensor>(module, "Tensor", nb::is_final(),
                       "Describes an array: its type, its shape and its strides. It holds no data.")
        .def("__init__", construct, nb::arg("dtype"), nb::arg("shape"),
             nb::arg("strides") = nb::none(),
             "The dtype is a name, or a dtype of NumPy or PyTorch. Strides count elements, may be\n"
             "negative or zero, and are row-major by default.")
        .def_static(
            "of", [](nb::handle array) { return Array(array, {"Tensor.of", "array"}).tensor(); },
            nb::arg("array"), "The description of an array.")
        .def_prop_ro(
            "dtype", [](const Tensor& tensor) { return dtype_name(tensor.type); },
            "The name of the type, such as 'float32'. Booleans are 'uint8'.")
        .def_prop_ro("shape", shape_of)
        .def_prop_ro("strides", strides_of, "In elements. That of a dimension of size 1 is 0.")
        .def_prop_ro("nbytes", &Tensor::bytes,
                     "The bytes from the element (0, 0, ...) to the end of the last in memory.")
        .def(
            "__eq__",
            [](const Tensor& tensor, nb::handle other) {
                return nb::isinstance<Tensor>(other) && tensor == nb::cast<const Tensor&>(other);
            },
            nb::arg("other").none(), nb::sig("def __eq__(self, other: object, /) -> bool"))
        .def("__hash__", [](const Tensor& tensor) { return nb::hash(fields_of(tensor)); })
        .def("__reduce__",
             [](const Tensor& tensor) -> nb::typed<nb::tuple, nb::any, nb::ellipsis> {
                 return nb::make_tuple(nb::type<Tensor>(), fields_of(tensor));
             })
        .def("__repr__", [](const Tensor& tensor) {
            return join("Tensor", nb::repr(fields_of(tensor)).c_str());
        });
}

}  // namespace lanewise::python
