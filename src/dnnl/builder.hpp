#pragma once

#include <functional>
#include <span>
#include <vector>

#include "lanewise/quantization.hpp"
#include "primitive.hpp"
#include "settings.hpp"

namespace lanewise::adapter {

inline constexpr std::size_t cache_line = 64;

// A view of a slot.
struct Value {
    int slot = 0;
    Tensor tensor{};
};

// Makes a primitive. An operator declares its arguments, binds them to roles while it describes a
// plan, and calls `run`:
//
//     const Value src = b.input(DNNL_ARG_SRC, src_desc);
//     const Value dst = b.output(DNNL_ARG_DST, or_like(dst_desc, src_desc));
//     b.run(Softmax{.src = b.bind(Role::src, src), .dst = b.bind(Role::dst, dst)});
//
// An attribute that the operator never takes makes the primitive unimplemented.
class Builder {
public:
    using Recipe = std::function<void(Builder&)>;

    Builder(dnnl_primitive_kind_t kind, const dnnl_primitive_attr* attributes);

    // Arguments. A packed one has no tensor.
    Value input(int arg, const Descriptor& desc) { return declare(Slot::Kind::input, arg, desc); }
    Value output(int arg, const Descriptor& desc) { return declare(Slot::Kind::output, arg, desc); }
    [[nodiscard]] const Descriptor& declared(int arg) const { return primitive_->desc(arg); }
    Value temporary(Tensor tensor);
    Value zero();

    // `value` if it is `wanted`, and else a temporary: a copy of an input, or what the next `run`
    // writes for an output.
    Value as(const Value& value, const Tensor& wanted);
    Value as_dense_f32(const Value& value);

    // A view, of a row-major temporary if `value` has none.
    Value regroup(const Value& value, const Grouping& grouping);

    // Gives a value to the next stage.
    Tensor bind(Role role, const Value& value);

    template <class Operator>
    Plan run(const Operator& operation, const PlanOptions& options = plan_options()) {
        return run_plan(plan(operation, options));
    }
    Plan run_plan(Plan made);
    void run_instead(std::function<void(const Arguments&)> action);

    // An f32 copy of `value` times the scale of `arg`, or without a scale `value` itself.
    Value scaled(const Value& value, int arg);

    // Attributes. Each binds the tensors that it reads. `family` is DNNL_ARG_ATTR_SCALES or
    // DNNL_ARG_ATTR_ZERO_POINTS, and a `grouping` makes the operator's view from `shape`.
    [[nodiscard]] bool has(int family, int arg) const;
    Tensor values(int family, int arg, Role role, const Dims& shape, const Grouping& grouping = {});
    Quantization quantization(int arg, const Dims& shape, const Grouping& grouping = {});
    [[nodiscard]] MathMode math() const;

    // These append to an epilogue. `post_ops` needs DNNL_ARG_DST declared.
    void bias(Epilogue& epilogue, const Descriptor& desc);
    void scale(Epilogue& epilogue, int arg);
    void post_ops(Epilogue& epilogue, const Value& dst);
    Epilogue post_ops(const Value& dst);

    // Answers to queries.
    void set(dnnl_query_t what, Property value);
    void set_dims(dnnl_query_t what, std::span<const dnnl_dim_t> values);

    // Checks and records a forward kind of propagation, and tells whether it is for training.
    bool forward(dnnl_prop_kind_t propagation);

    // An argument's descriptor, which is neither null nor zero. Within `with_run_time_dims`, its
    // run-time values are replaced: by those of an execution, or at first by some for a trial.
    Descriptor given(int arg, const Descriptor* desc);
    void with_run_time_dims(const Recipe& recipe);

    std::shared_ptr<const Primitive> finish();
    std::shared_ptr<const Primitive> specialize(
        const Recipe& recipe, std::vector<std::pair<int, const Descriptor*>> actual);

private:
    Value declare(Slot::Kind kind, int arg, const Descriptor& desc);
    void check_attributes() const;
    void size_scratchpad();

    std::shared_ptr<Primitive> primitive_;
    std::vector<Stage::Link> links_;
    std::vector<Stage> after_;
    bool took_post_ops_ = false;
    bool quantized_dst_ = false;  // Whether they did so too.
    bool allows_run_time_ = false;
    std::vector<std::pair<int, Descriptor>> run_time_;
    std::vector<std::pair<int, const Descriptor*>> actual_;
};

// A descriptor of the forward primitive that a backward one was given, or the zero descriptor.
const Descriptor& hinted(const dnnl_primitive_desc* hint, int arg);

// The tensors of a backward primitive whose result has the shape of its input. `any` follows
// `model`, if that has a layout.
struct Gradient {
    Value dst;
    Value src;
};
Gradient declare_gradient(Builder& b, const Descriptor* diff_src, const Descriptor* diff_dst,
                          const Descriptor& model);

// Likewise for a forward one, whose dst follows its src.
struct Mapping {
    Value src;
    Value dst;
};
Mapping declare_mapping(Builder& b, const Descriptor* src, const Descriptor* dst);

void build(dnnl_primitive_desc_t* result, dnnl_engine_t engine, dnnl_primitive_kind_t kind,
           const dnnl_primitive_attr* attributes, const Builder::Recipe& recipe);

// The body of each dnnl_*_primitive_desc_create.
template <class Recipe>
dnnl_status_t create(dnnl_primitive_desc_t* result, dnnl_engine_t engine,
                     dnnl_primitive_kind_t kind, const dnnl_primitive_attr* attributes,
                     const Recipe& recipe) noexcept {
    return guarded([&] { build(result, engine, kind, attributes, std::cref(recipe)); });
}

}  // namespace lanewise::adapter
