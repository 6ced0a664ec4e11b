#pragma once

#include <initializer_list>
#include <memory>
#include <string>

#include "lanewise/error.hpp"

namespace lanewise::gpu {

// A driver's shared library, opened on demand and never closed. Its functions return 0 or a code.
class Library {
public:
    // Opens the first of the files that it can. Throws if there is none, with the `advice`.
    Library(const char* subject, std::initializer_list<const char*> files, const char* advice);
    Library(const Library&) = delete;
    Library& operator=(const Library&) = delete;
    virtual ~Library() = default;

    // Throws if the library is too old to have it.
    [[nodiscard]] void* symbol(const char* name) const;

    // Throws unless the status is 0.
    void check(int status, const char* function) const;

    [[nodiscard]] virtual std::string name_of(int status) const = 0;
    [[nodiscard]] virtual bool means_no_memory(int status) const = 0;

private:
    const char* subject_;
    const char* file_ = nullptr;
    void* handle_ = nullptr;
};

// A driver's object, with the function that releases it.
using Owned = std::shared_ptr<void>;

// One of a library's functions.
template <class Signature>
struct Entry;

template <class Result, class... Parameters>
struct Entry<Result(Parameters...)> {
    Entry(const Library* owner, const char* symbol)
        : library(owner),
          name(symbol),
          unchecked(reinterpret_cast<Result (*)(Parameters...)>(owner->symbol(symbol))) {}

    // For a function that returns a status.
    void operator()(Parameters... arguments) const {
        library->check(unchecked(arguments...), name);
    }

    // For one that returns an object, and its status through a further last argument.
    template <class... Arguments>
    [[nodiscard]] Result create(Arguments... arguments) const {
        int status = 0;
        const Result result = unchecked(arguments..., &status);
        library->check(status, name);
        return result;
    }

    const Library* library;
    const char* name;
    Result (*unchecked)(Parameters...);
};

// The process's instance of a Library, which outlives all global objects. After a failure the next
// call tries again.
template <class Api>
const Api& opened() {
    static const Api* const api = new Api;
    return *api;
}

}  // namespace lanewise::gpu
