#include "cpu/kernels/walk.hpp"

#include <limits>
#include <optional>

namespace lanewise::cpu {

using jit::Builder;
using jit::Int;

namespace {

// A pointer that takes a register of its own only if it moves.
class Cursor {
public:
    Cursor(Builder& b, Int start, Int stride) : start_(start), stride_(stride) {
        if (!stride.is_known() || stride.value() != 0) moving_ = b.variable(start);
    }

    [[nodiscard]] Int here() const { return moving_ ? *moving_ : start_; }

    void advance(int elements) const {
        if (moving_) *moving_ += stride_ * elements;
    }

private:
    Int start_;
    Int stride_;
    std::optional<jit::IntVariable> moving_;
};

}  // namespace

Walk load_walk(Builder& b, const jit::Address& sweeps, int index) {
    const auto field = [&](Index Sweep::* member) {
        return b.load_scalar(Builder::member(sweeps.plus(index * Index{sizeof(Sweep)}), member));
    };
    return {field(&Sweep::count), field(&Sweep::src), field(&Sweep::dst)};
}

void walk(Builder& b, Pointers start, const Walk& along, const std::vector<int>& steps,
          const std::function<void(Pointers, int step)>& body) {
    const Cursor src(b, start.src, along.src);
    const Cursor dst(b, start.dst, along.dst);
    const jit::IntVariable left = b.variable(along.count);
    int previous = std::numeric_limits<int>::max();
    for (const int step : steps) {
        if (step == 0 || step >= previous) continue;
        previous = step;
        b.loop(left >= step, [&] {
            body({src.here(), dst.here()}, step);
            src.advance(step);
            dst.advance(step);
            left -= step;
        });
    }
}

void walk(Builder& b, Pointers start, const Walk& along,
          const std::function<void(Pointers)>& body) {
    walk(b, start, along, {1}, [&](Pointers at, int /*step*/) { body(at); });
}

std::vector<int> vector_steps(const Builder& b, int vectors, int tail) {
    std::vector<int> steps;
    for (; vectors > 0; --vectors) steps.push_back(vectors * b.lanes());
    steps.push_back(tail);
    return steps;
}

std::vector<Int> multiples(Int stride, int count) {
    std::vector<Int> offsets{0};
    while (std::ssize(offsets) < count) offsets.push_back(offsets.back() + stride);
    return offsets;
}

}  // namespace lanewise::cpu
