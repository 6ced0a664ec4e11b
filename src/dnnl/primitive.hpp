#pragma once

#include <array>
#include <functional>
#include <memory>
#include <mutex>
#include <variant>
#include <vector>

#include "attributes.hpp"
#include "lanewise/plan.hpp"

namespace lanewise::adapter {

class Builder;

// A buffer that a primitive's stages read or write.
struct Slot {
    enum class Kind { input, output, temporary, zero };

    Kind kind = Kind::input;
    int arg = DNNL_ARG_UNDEF;  // Of an input or an output.
    Descriptor desc{};
    std::size_t start = 0;  // Of a temporary, in the scratchpad.
};

// One run of a plan, or something else in its place. Most primitives have one stage.
struct Stage {
    struct Link {
        Role role;
        int slot;
    };

    std::vector<Link> links{};
    Plan plan{};
    std::function<void(const Arguments&)> instead{};
};

// The answer to a query. Enumerations are int, and an array is answered with a pointer to it.
using Property = std::variant<int, std::int64_t, float, std::array<dnnl_dim_t, DNNL_MAX_NDIMS>,
                              std::array<float, DNNL_MAX_NDIMS>>;

// What both a primitive descriptor and its primitives share. Builder makes it.
struct Primitive {
    dnnl_primitive_kind_t kind = dnnl_undefined_primitive;
    dnnl_primitive_attr attributes;
    std::vector<std::pair<dnnl_query_t, Property>> properties;
    std::string implementation;

    std::vector<Slot> slots;
    std::vector<Stage> stages;

    // The temporaries come first. A user's scratchpad goes on with a workspace for `threads`.
    std::size_t temporary_bytes = 0;
    Descriptor scratchpad;
    int threads = 0;

    // With run-time dimensions there are no stages: `recipe` builds a primitive for each set of
    // the slots' descriptors.
    std::function<void(Builder&)> recipe;
    mutable std::mutex mutex;
    mutable std::vector<std::shared_ptr<const Primitive>> recent;

    [[nodiscard]] const Slot* find(int arg) const;
    [[nodiscard]] const Descriptor& desc(int arg) const;
    [[nodiscard]] const Property* property(dnnl_query_t what) const;

    // The middle of a line of ONEDNN_VERBOSE.
    [[nodiscard]] std::string to_string() const;
};

}  // namespace lanewise::adapter

struct dnnl_primitive_desc {
    std::shared_ptr<const lanewise::adapter::Primitive> shared;
};

struct dnnl_primitive {
    dnnl_primitive_desc desc;
};
