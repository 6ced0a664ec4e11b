#include "cpu/jit/target.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "core/settings.hpp"
#include "cpu/jit/arm/targets.hpp"
#include "cpu/jit/interpreter/interpreter.hpp"
#include "cpu/jit/x86/targets.hpp"

namespace lanewise::jit {
namespace {

std::vector<Target> list_targets() {
    std::vector<Target> all;
    const auto append = [&](const std::vector<Target>& more) {
        all.insert(all.end(), more.begin(), more.end());
    };
    append(x86::targets());
    append(arm::targets(arm::detect_host()));
    all.push_back(interpreter_target());
    return all;
}

}  // namespace

std::string DotAtom::name() const {
    return text("{}*{}{}", name_of(a), name_of(b), dot == Dot::u7_s8 ? " below 128" : "");
}

const DotAtom* Target::atom(DataType a, DataType b) const {
    const auto found = std::ranges::find_if(
        atoms, [&](const DotAtom& candidate) { return candidate.a == a && candidate.b == b; });
    return found == atoms.end() ? nullptr : &*found;
}

std::span<const Target> targets() {
    // Never destroyed: kernels refer to their target, and may run while the process exits.
    static const auto* const all = new std::vector<Target>(list_targets());
    return *all;
}

const Target& find_target(std::string_view name) {
    const std::string_view wanted = name.empty() ? settings().target : name;
    for (const Target& target : targets()) {
        if (wanted.empty() ? target.runnable : target.name == wanted) return target;
    }
    std::string known;
    for (const Target& target : targets()) known += (known.empty() ? "" : ", ") + target.name;
    reject("target", "\"{}\"{} is unknown; the targets are {}", wanted,
           name.empty() ? " (from LANEWISE_TARGET)" : "", known);
}

}  // namespace lanewise::jit
