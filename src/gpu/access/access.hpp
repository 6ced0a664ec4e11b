#pragma once

#include "gpu/access/plan.hpp"

// How kernels reach memory. Each function plans its access, records the messages, and notes the
// plan for `explain`.
namespace lanewise::gpu {

// A tile in registers.
struct Fragment {
    Scope scope = Scope::group;
    Layout layout{};  // As in AccessPlan.
    DataType type = f32;

    // One for each slot: an f32, an i64 for s64, or else an element as Builder::decode takes it.
    std::vector<Value> values{};

    // The access that gives another tile this layout.
    [[nodiscard]] Access alike() const { return {.scope = scope, .layout = layout}; }
};

// The result has the buffer's type.
Fragment load(Builder& b, const View& view, const Access& access = {});

// Between any two of number_types, through f32; or nothing if the types are the same.
Fragment convert(Builder& b, Fragment fragment, DataType type);

// These two convert to the buffer's type, which for an atomic add must be f32.
void store(Builder& b, const View& view, const Fragment& fragment, Cache cache = Cache::normal);
void atomic_add(Builder& b, const View& view, const Fragment& fragment);

void prefetch(Builder& b, const View& view, const Access& access = {});

// Starts to copy a tile from global to shared memory, with zeros for what is not inside `from`.
// Records nothing and returns false where the device or the views allow no async copy.
bool copy_async(Builder& b, const View& from, const View& to, const Access& access = {});

// A tile of one f32 value, in the layout that suits a store to the view.
Fragment filled(Builder& b, const View& view, Value value, const Access& access = {});

// Whether the element in a slot of this lane is inside a view of the fragment's shape.
Expr is_inside(const Builder& b, const View& view, const Fragment& fragment, int slot);

}  // namespace lanewise::gpu
