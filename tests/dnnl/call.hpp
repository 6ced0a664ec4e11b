#pragma once

#include <optional>

#include "memory.hpp"

namespace lanewise::test {

// One primitive, used as a client does: it is described and queried, its inputs are reordered into
// what `any` became, it runs, and its outputs are reordered back. All of that is observed.
//
// An input's values depend on the case and on the argument's number alone, so that the forward and
// the backward call of a case see the same ones.
class Call {
public:
    Call(Case& test, std::string name);

    // These return the descriptor to create the primitive with.
    Borrowed reads(int number, const Tensor& tensor, Range range = {});
    Borrowed reads(int number, const Tensor& tensor, Values values);
    Borrowed writes(int number, const Tensor& tensor);

    // Also makes the argument the memory of an earlier one.
    Borrowed overwrites(int number, int input);

    // The last argument's descriptor with these dimensions, and all strides but those of 1, left
    // to run time.
    Borrowed at_run_time(int mask);

    // Takes the workspace of a forward call, and returns its descriptor as a hint.
    const_dnnl_primitive_desc_t follow(const Call& forward);

    dnnl_primitive_attr_t attributes() const { return attributes_.get(); }

    // Scales are `unit` times a small power of two. `groups` is empty or has two sizes.
    void scale(int number, const Tensor& of, int mask, double unit = 1, const Dims& groups = {},
               Type type = dnnl_f32);
    void shift(int number, const Tensor& of, int mask, const Dims& groups = {},
               Type type = dnnl_s32);

    // Up to three, or none. `of_product` allows a sum and PReLU among them.
    void draw_post_ops(const Tensor& dst, bool of_product = false);

    // `create` is a dnnl_*_primitive_desc_create, and `arguments` are its own between the engine
    // and the attributes. Returns whether the primitive ran.
    template <class Create, class... Arguments>
    bool run(Create create, Arguments... arguments) {
        dnnl_primitive_desc_t made = nullptr;
        const dnnl_status_t status = create(&made, engine(), arguments..., attributes());
        return run_created(status, made);
    }

    const Values& result(int number) const;

private:
    struct Argument {
        int number = 0;
        Tensor tensor;
        Type type = dnnl_f32;  // That of `tensor` before it was simplified.
        Descriptor descriptor;
        Descriptor declared;
        std::optional<Values> values;  // What it holds beforehand; a result's afterwards.
        bool written = false;
        int shares = 0;
        std::shared_ptr<Memory> memory;
    };

    Argument& add(int number, const Tensor& tensor);
    Argument& find(int number);
    Values draw(int number, const Tensor& tensor, Range range) const;
    std::string name(const std::string& of) const { return name_ + " " + of; }

    void append_eltwise(dnnl_post_ops_t steps);
    void append_binary(dnnl_post_ops_t steps, const Tensor& dst);

    bool run_created(dnnl_status_t status, dnnl_primitive_desc_t made);
    void observe_queries();
    bool prepare(Argument& argument);
    void collect(Argument& argument);

    Case& test_;
    std::string name_;
    std::shared_ptr<dnnl_primitive_attr> attributes_;
    std::shared_ptr<dnnl_primitive_desc> described_;
    std::vector<Argument> arguments_;
    std::shared_ptr<Memory> workspace_;
    bool spoiled_ = false;
};

// What the families draw alike.
Type draw_float_type(Case& test);
Type draw_type(Case& test);
Format draw_format(Case& test);

// A batch, channels and small further dimensions.
Dims draw_dims(Case& test, Index rank);

// `dims`, with each kept or made 1.
Dims draw_broadcast(Case& test, Dims dims);

// `tensor`, or now and then with the layout left to the library.
Tensor or_any(Case& test, const Tensor& tensor);

}  // namespace lanewise::test
