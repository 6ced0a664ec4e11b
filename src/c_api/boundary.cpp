#include "c_api/boundary.hpp"

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <new>

namespace lanewise::c_api {
namespace {

// Of a fixed size, so that recording a failure cannot fail.
thread_local char last_error[1024];

constexpr std::size_t max_struct_size = 16384;

lanewise_status record(lanewise_status status, const char* message) {
    std::snprintf(last_error, sizeof last_error, "%s", message);
    return status;
}

lanewise_status status_of(Error::Kind kind) {
    switch (kind) {
        case Error::Kind::invalid_argument: return LANEWISE_INVALID_ARGUMENT;
        case Error::Kind::unsupported: return LANEWISE_UNSUPPORTED;
        case Error::Kind::out_of_memory: return LANEWISE_OUT_OF_MEMORY;
        case Error::Kind::internal: break;
    }
    return LANEWISE_INTERNAL_ERROR;
}

}  // namespace

void fail(lanewise_status status, const char* name, const char* rule) {
    throw Failure{status, std::string(name).append(" ").append(rule)};
}

void refuse(const char* name, const char* rule) { fail(LANEWISE_INVALID_ARGUMENT, name, rule); }

lanewise_status record_exception() noexcept {
    try {
        throw;
    } catch (const Failure& failure) {
        return record(failure.status, failure.message.c_str());
    } catch (const Error& error) {
        return record(status_of(error.kind()), error.what());
    } catch (const std::bad_alloc&) {
        return record(LANEWISE_OUT_OF_MEMORY, "out of memory");
    } catch (const std::exception& error) {
        return record(LANEWISE_INTERNAL_ERROR, error.what());
    } catch (...) {
        return record(LANEWISE_INTERNAL_ERROR, "an unknown exception");
    }
}

void check_struct(const void* given, const char* name, std::size_t least) {
    const std::size_t size = required(static_cast<const std::size_t*>(given), name);
    if (size >= least && size % sizeof size == 0 && size <= max_struct_size) return;
    char rule[96];
    std::snprintf(rule, sizeof rule, "has a struct_size of %zu, which is not its sizeof", size);
    refuse(name, rule);
}

void read_struct(const void* given, const char* name, void* known, std::size_t size) {
    const std::span bytes(static_cast<const char*>(given), *static_cast<const std::size_t*>(given));
    const std::size_t shared = std::min(size, bytes.size());
    for (const char unknown : bytes.subspan(shared)) {
        if (unknown != 0) fail(LANEWISE_UNSUPPORTED, name, "sets a field that this version lacks");
    }
    std::memcpy(known, given, shared);
    std::memset(static_cast<char*>(known) + shared, 0, size - shared);
}

void write_struct(void* given, const void* known, std::size_t size) {
    const std::size_t room = *static_cast<const std::size_t*>(given);
    std::memset(given, 0, room);
    std::memcpy(given, known, std::min(size, room));
    *static_cast<std::size_t*>(given) = room;
}

void check_list(const void* values, std::size_t count, const char* name, std::size_t limit) {
    if (count > limit) {
        char rule[96];
        std::snprintf(rule, sizeof rule, "has %zu entries, but may have at most %zu", count, limit);
        refuse(name, rule);
    }
    if (values == nullptr && count != 0) refuse(name, "is null, but its count is not 0");
}

void check_range(std::int32_t value, std::int32_t first, std::int32_t last, const char* name) {
    if (value >= first && value <= last) return;
    char rule[96];
    std::snprintf(rule, sizeof rule, "is %d, but must be from %d to %d", value, first, last);
    refuse(name, rule);
}

}  // namespace lanewise::c_api

const char* lanewise_last_error() { return lanewise::c_api::last_error; }
