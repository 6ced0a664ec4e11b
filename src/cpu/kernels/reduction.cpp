#include "cpu/kernels/reduction.hpp"

#include <limits>

namespace lanewise::cpu {

using jit::Vec;

const char* name_of(Reduction reduction) {
    if (reduction == Reduction::sum) return "sum";
    return reduction == Reduction::maximum ? "max" : "quickmax";
}

float identity_of(Reduction reduction) {
    return reduction == Reduction::sum ? 0 : -std::numeric_limits<float>::infinity();
}

Vec combine(jit::Builder& b, Reduction reduction, Vec first, Vec second) {
    if (reduction == Reduction::sum) return first + second;
    return reduction == Reduction::maximum ? b.maximum(first, second) : b.at_least(first, second);
}

Vec lost_in_sum(jit::Builder& b, Vec before, Vec block, Vec after) {
    const Vec lost = block - (after - before);
    return b.select(after - after, jit::Compare::equal, 0.0F, lost, 0.0F);
}

Accumulators::Accumulators(jit::Builder& b, Reduction reduction, int count, bool blocked)
    : b_(b), reduction_(reduction) {
    for (int i = 0; i < count; ++i) {
        running_.push_back(b.vector_variable(identity_of(reduction)));
        if (blocked && reduction == Reduction::sum) totals_.push_back(b.vector_variable(0.0F));
    }
}

void Accumulators::collect(Pointers start, const Walk& along, const std::vector<int>& steps,
                           const Body& body) const {
    if (totals_.empty()) {
        walk(b_, start, along, steps, body);
        return;
    }
    const Index block = sum_block * steps.front();
    const jit::IntVariable done = b_.variable(0);
    b_.loop(done < along.count, [&] {
        const jit::IntVariable count = b_.variable(along.count - done);
        b_.when(count > block, [&] { count.set(block); });
        walk(b_, {start.src + done * along.src, start.dst + done * along.dst},
             {count, along.src, along.dst}, steps, body);
        end_block();
        done += block;
    });
}

void Accumulators::add(int index, Vec term) const {
    running_[index].set(combine(b_, reduction_, running_[index], term));
}

void Accumulators::add_product(int index, Vec x, Vec y) const {
    running_[index].set(b_.fma(x, y, running_[index]));
}

Vec Accumulators::result(int index) const {
    return totals_.empty() ? running_[index] : totals_[index];
}

void Accumulators::end_block() const {
    for (std::size_t i = 0; i < totals_.size(); ++i) {
        const Vec total = totals_[i] + running_[i];
        running_[i].set(lost_in_sum(b_, totals_[i], running_[i], total));
        totals_[i].set(total);
    }
}

}  // namespace lanewise::cpu
