#pragma once

#include <functional>

#include "builder.hpp"
#include "lanewise/convolution.hpp"
#include "lanewise/matmul.hpp"

// Packed weights are an opaque descriptor, which names a Packing of this process.
namespace lanewise::adapter {

// Writes packed weights as f32 into a buffer with the layout of Packing::plain.
using Unpack = std::function<void(const Packed& weights, float* plain)>;

struct Packing {
    Descriptor plain;  // What `plan` packs from.
    Plan plan;
    Unpack unpack;
};

const Packing& packing_of(const Descriptor& desc);

// Each runs the operator on unit impulses, whose responses are the weights.
void unpack(Convolution operation, const Packed& weights, float* plain);
void unpack(TransposedConvolution operation, const Packed& weights, float* plain);
void unpack(Matmul operation, const Packed& weights, float* plain);

// The weights of a forward product, which may be plain, packed, or `any`.
class ProductWeights {
public:
    // `grouping` gives the operator's view. `any` becomes packed if `may_pack`, else row-major.
    ProductWeights(Builder& b, const Descriptor& desc, const Grouping& grouping, bool may_pack);

    // Completes the operator, plans it and adds its stage.
    template <class Operator>
    Plan run(Operator operation) {
        operation.weights = value_.tensor;
        operation.constant_weights = packed_;
        const Plan made = plan(operation, options());
        bind(made, [&]() -> Unpack {
            return [operation](const Packed& weights, float* plain) {
                unpack(operation, weights, plain);
            };
        });
        return b_.run_plan(made);
    }

private:
    [[nodiscard]] PlanOptions options() const;
    void bind(const Plan& made, const std::function<Unpack()>& make_unpack);

    Builder& b_;
    Descriptor desc_;
    Value value_;
    bool packed_;
};

}  // namespace lanewise::adapter
