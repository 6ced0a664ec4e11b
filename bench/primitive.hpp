#pragma once

#include <memory>
#include <oneapi/dnnl/dnnl.hpp>
#include <optional>

#include "peer.hpp"

// What a file in families/ needs to say how oneDNN computes a problem.
namespace lanewise::bench {

using cli::Direction;
using cli::Problem;
using Descriptor = dnnl::memory::desc;

inline constexpr auto inference = dnnl::prop_kind::forward_inference;
inline constexpr auto training = dnnl::prop_kind::forward_training;

const dnnl::engine& engine();

dnnl::memory::data_type type_of(DataType type);

// oneDNN picks its kernels by the strides of size-1 dimensions too, so those get the strides that
// their place in a common layout implies: channels last if that fits and it `is_image`.
Descriptor describe(const Tensor& tensor, bool is_image = false);

// The same shape and type, in the layout of oneDNN's choice.
Descriptor any_layout(const Descriptor& plain);

// The algorithm of a unary or binary step.
struct PostOp {
    dnnl::algorithm algorithm;
    float alpha = 0;
    float beta = 0;
};
PostOp post_op_of(const Step& step);

// The attributes of a sliding window, with one value for each axis.
struct Window {
    template <class Windowed>
    explicit Window(const Windowed& op)
        : axes(op.src.shape().size() - 2),
          stride(per_axis(op.stride, 1)),
          padding(per_axis(op.padding, 0)),
          padding_end(op.padding_end.empty() ? padding : per_axis(op.padding_end, 0)),
          gaps(per_axis(op.dilation, 1)) {
        for (std::int64_t& gap : gaps) --gap;
    }

    [[nodiscard]] Dims per_axis(const Dims& values, std::int64_t absent) const {
        return values.size() == axes ? values : Dims(axes, values.empty() ? absent : values[0]);
    }

    std::size_t axes;
    Dims stride;
    Dims padding;
    Dims padding_end;
    Dims gaps;  // oneDNN's dilation counts from 0.
};

// A primitive descriptor, and which of the problem's tensors its arguments are. The results that it
// is passed are compared with Lanewise's.
class Primitive {
public:
    struct Argument {
        int argument;  // Such as DNNL_ARG_SRC.
        Role role;
        int number;
        Descriptor plain;
    };

    Primitive(const Problem& problem, const Plan& plan, bool is_image = false);

    // Null if the problem has none.
    [[nodiscard]] const Tensor* tensor(Role role, int number = 0) const;

    // Makes a tensor an argument, and describes it. If the problem has none, the descriptor is
    // empty. Where the primitive wants another layout, the tensor is reordered.
    Descriptor pass(int argument, Role role, int number = 0);

    // The same for a tensor that oneDNN is to see in another shape.
    Descriptor pass(int argument, Role role, int number, const Descriptor& plain);

    // Passes the operands, and adds the steps to the attributes. Returns the bias, if there is one.
    Descriptor pass_epilogue(const Epilogue& epilogue, int first_operand = 0);

    // Passes the dense scales and zero points of src, the weights or dst, if it has any, and adds
    // them to the attributes. By default the mask follows from their shapes.
    void pass_quantization(Role role, std::optional<int> mask = {});

    [[nodiscard]] const std::vector<Argument>& arguments() const { return arguments_; }

    dnnl::primitive_attr attributes;
    dnnl::primitive_desc_base descriptor;
    bool times_reorders = false;  // If not, they come before the timing or after it.

    // Runs once beforehand, to leave its workspace to this one.
    std::shared_ptr<const Primitive> forward;

private:
    std::vector<Parameter> parameters_;
    bool is_image_;
    std::vector<Argument> arguments_;
};

// The ways in which oneDNN can compute a problem. The fastest counts. A family throws Unsupported
// where there is none, and lets oneDNN's own refusal pass.
using Primitives = std::vector<Primitive>;
using Translation = Primitives(const Problem& problem, const Plan& plan);

}  // namespace lanewise::bench
