#pragma once

namespace lanewise {

// The calling thread's own Value, or null once the thread has destroyed it. The main thread does
// that before the destructors of global objects, which may still run plans.
template <class Value>
Value* per_thread() {
    thread_local bool destroyed = false;
    struct Holder {
        ~Holder() { destroyed = true; }
        Value value;
    };
    if (destroyed) return nullptr;
    thread_local Holder holder;
    return &holder.value;
}

}  // namespace lanewise
