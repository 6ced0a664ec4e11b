#pragma once

#include <cstdlib>
#include <memory>

#include "descriptor.hpp"

struct dnnl_engine {};

struct dnnl_stream {};

struct dnnl_memory {
    dnnl_memory_desc desc;
    void* handle = nullptr;
    std::shared_ptr<void> owned{};
};

namespace lanewise::adapter {

// There is one engine, which no client can destroy.
dnnl_engine* cpu_engine();

// Uninitialised, and aligned to a cache line. Large blocks ask for huge pages.
std::shared_ptr<void> allocate(std::size_t bytes);

}  // namespace lanewise::adapter
