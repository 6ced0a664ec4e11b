#include "status.hpp"

#include <oneapi/dnnl/dnnl_debug.h>

#include <cstdio>
#include <new>
#include <stdexcept>

#include "lanewise/error.hpp"
#include "settings.hpp"

namespace lanewise::adapter {
namespace {

struct Refusal : std::runtime_error {
    Refusal(dnnl_status_t answer, const char* reason) : runtime_error(reason), status(answer) {}
    dnnl_status_t status;
};

dnnl_status_t report(dnnl_status_t status, const char* reason) {
    if (traces(Trace::errors)) {
        std::printf("onednn_verbose,v1,common,error,%s,%s\n", dnnl_status2str(status), reason);
        std::fflush(stdout);
    }
    return status;
}

dnnl_status_t status_of(Error::Kind kind) {
    switch (kind) {
        case Error::Kind::invalid_argument: return dnnl_invalid_arguments;
        case Error::Kind::unsupported: return dnnl_unimplemented;
        case Error::Kind::out_of_memory: return dnnl_out_of_memory;
        default: return dnnl_runtime_error;
    }
}

}  // namespace

void invalid(const char* reason) { throw Refusal(dnnl_invalid_arguments, reason); }

void unimplemented(const char* reason) { throw Refusal(dnnl_unimplemented, reason); }

dnnl_status_t status_of_exception() noexcept {
    try {
        throw;
    } catch (const Refusal& refusal) {
        return report(refusal.status, refusal.what());
    } catch (const Error& error) {
        return report(status_of(error.kind()), error.what());
    } catch (const std::bad_alloc&) {
        return dnnl_out_of_memory;
    } catch (...) {
        return dnnl_runtime_error;
    }
}

}  // namespace lanewise::adapter
