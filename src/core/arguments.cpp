#include "lanewise/arguments.hpp"

#include <type_traits>

#include "core/fail.hpp"

namespace lanewise {
namespace {

// Calls visit(member, name) for the member of that role.
template <class Self, class Visit>
auto visit_member(Self& self, Role role, const Visit& visit) {
    switch (role) {
        case Role::src: return visit(self.src, "src");
        case Role::sources: return visit(self.sources, "sources");
        case Role::other: return visit(self.other, "other");
        case Role::query: return visit(self.query, "query");
        case Role::key: return visit(self.key, "key");
        case Role::value: return visit(self.value, "value");
        case Role::mask: return visit(self.mask, "mask");
        case Role::weights: return visit(self.weights, "weights");
        case Role::bias: return visit(self.bias, "bias");
        case Role::dst: return visit(self.dst, "dst");
        case Role::forward_dst: return visit(self.forward_dst, "forward_dst");
        case Role::dst_gradient: return visit(self.dst_gradient, "dst_gradient");
        case Role::src_gradient: return visit(self.src_gradient, "src_gradient");
        case Role::weights_gradient: return visit(self.weights_gradient, "weights_gradient");
        case Role::bias_gradient: return visit(self.bias_gradient, "bias_gradient");
        case Role::mean: return visit(self.mean, "mean");
        case Role::variance: return visit(self.variance, "variance");
        case Role::indices: return visit(self.indices, "indices");
        case Role::src_scales: return visit(self.src_scales, "src_scales");
        case Role::src_zero_points: return visit(self.src_zero_points, "src_zero_points");
        case Role::weights_scales: return visit(self.weights_scales, "weights_scales");
        case Role::weights_zero_points:
            return visit(self.weights_zero_points, "weights_zero_points");
        case Role::dst_scales: return visit(self.dst_scales, "dst_scales");
        case Role::dst_zero_points: return visit(self.dst_zero_points, "dst_zero_points");
        case Role::operands: return visit(self.operands, "operands");
    }
    reject("arguments", "{} is no Role", static_cast<int>(role));
}

using List = std::span<const void* const>;

Pointer pointer_in(Pointer member, std::size_t) { return member; }
Pointer pointer_in(const Weights& weights, std::size_t) { return weights.plain(); }
Pointer pointer_in(List list, std::size_t number) {
    return number < list.size() ? list[number] : nullptr;
}

}  // namespace

std::string_view name_of(Role role) {
    static const Arguments none;
    return visit_member(none, role, [](const auto&, const char* name) { return name; });
}

Pointer Arguments::get(Role role, std::size_t number) const {
    return visit_member(*this, role, [&]<class Member>(const Member& member, const char*) {
        if constexpr (std::is_same_v<Member, Operands>) {
            return pointer_in(member.pointers(), number);
        } else if constexpr (std::is_pointer_v<Member>) {
            return Pointer(member);
        } else {
            return pointer_in(member, number);
        }
    });
}

void Arguments::set(Role role, Pointer pointer) {
    visit_member(*this, role, [&]<class Member>(Member& member, const char* name) {
        if constexpr (std::is_same_v<Member, Operands>) {
            member.push_back(pointer.get());
        } else if constexpr (std::is_same_v<Member, List>) {
            reject("arguments", "{} is a list, and must be assigned whole", name);
        } else if constexpr (std::is_same_v<Member, void*>) {
            if (pointer.is_const()) reject("arguments", "{} is written, but points to const", name);
            member = const_cast<void*>(pointer.get());
        } else if constexpr (std::is_same_v<Member, Pointer>) {
            member = pointer;
        } else {
            member = pointer.get();
        }
    });
}

Operands::Operands(std::initializer_list<const void*> pointers)
    : Operands(std::span(pointers.begin(), pointers.size())) {}

Operands::Operands(std::span<const void* const> pointers) {
    for (const void* pointer : pointers) push_back(pointer);
}

void Operands::push_back(const void* pointer) {
    if (size_ == data_.size()) reject("operands", "there can be at most {}", data_.size());
    data_[size_++] = pointer;
}

}  // namespace lanewise
