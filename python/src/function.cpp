#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <bit>
#include <memory>
#include <unordered_map>

#include "run.hpp"

// What the functions of the package have in common. A call whose like has been seen runs no Python
// here; any other gets a recipe from lanewise._dispatch.
namespace lanewise::python {
namespace {

constexpr std::size_t most_recipes = 256;

// All that a recipe depends on, as numbers. Each part starts with its kind and its length.
class Key {
public:
    Key() { words_.reserve(96); }

    void add(const Array& array) {
        add(Part::array, static_cast<int>(array.type()) + 256 * std::ssize(array.shape()));
        words_.insert(words_.end(), array.shape().begin(), array.shape().end());
        words_.insert(words_.end(), array.strides().begin(), array.strides().end());
    }

    /// The object must outlive the key.
    void add_identity(nb::handle object) {
        add(Part::identity, reinterpret_cast<std::intptr_t>(object.ptr()));
    }

    /// Returns false for what is no plain value, such as an array that may change.
    bool add_value(nb::handle value, int depth = 0) {
        PyObject* object = value.ptr();
        if (value.is_none() || PyBool_Check(object)) {
            add_identity(value);
        } else if (PyFloat_Check(object)) {
            add(Part::real, std::bit_cast<std::int64_t>(PyFloat_AS_DOUBLE(object)));
        } else if (PyUnicode_Check(object)) {
            const auto text = nb::cast<std::string_view>(value);
            add(Part::text, std::ssize(text));
            words_.insert(words_.end(), text.begin(), text.end());
        } else if (PyTuple_Check(object) || PyList_Check(object)) {
            const std::span items(PySequence_Fast_ITEMS(object), PySequence_Fast_GET_SIZE(object));
            add(Part::sequence, std::ssize(items));
            return depth < 8 &&
                   std::ranges::all_of(
                       items, [&](PyObject* item) { return add_value(item, depth + 1); });
        } else if (PyLong_Check(object)) {
            std::int64_t number = 0;
            if (!nb::try_cast(value, number)) return false;
            add(Part::integer, number);
        } else {
            const nb::object plain = plain_number(value);
            return !plain.is(value) && add_value(plain, depth);
        }
        return true;
    }

    bool operator==(const Key&) const = default;

    struct Hash {
        std::size_t operator()(const Key& key) const {
            const auto* bytes = reinterpret_cast<const char*>(key.words_.data());
            return std::hash<std::string_view>()({bytes, key.words_.size() * sizeof(std::int64_t)});
        }
    };

private:
    enum class Part { array, identity, integer, real, text, sequence };

    void add(Part part, std::int64_t word) {
        words_.push_back(static_cast<int>(part));
        words_.push_back(word);
    }

    std::vector<std::int64_t> words_;
};

// The C++ form of lanewise._dispatch.Recipe.
struct Recipe {
    struct Slot {
        std::optional<Role> role;
        nb::object action;
        const NumPyAllocator* allocator = nullptr;  // The action, if it is one.
    };

    Recipe(nb::handle recipe, nb::handle first_type)
        : plan(nb::cast<Plan>(recipe.attr("plan"))),
          inputs(slots_of(recipe.attr("inputs"))),
          results(slots_of(recipe.attr("results"))),
          amend(recipe.attr("amend")),
          finish(recipe.attr("finish")),
          kind(nb::borrow(first_type)) {}

    static std::vector<Slot> slots_of(nb::handle list) {
        std::vector<Slot> slots;
        for (const nb::handle slot : list) {
            const auto role = nb::cast<std::optional<std::string>>(slot[0]);
            slots.push_back({role ? std::optional(role_of(*role)) : std::nullopt, slot[1]});
            nb::try_cast(slots.back().action, slots.back().allocator);
        }
        return slots;
    }

    Plan plan;
    std::vector<Slot> inputs;
    std::vector<Slot> results;
    nb::object amend;
    nb::object finish;
    nb::object kind;  // Keeps the address in the key from being reused.
    std::uint64_t last_use = 0;
};

// The GIL guards it. Threads that run a recipe keep it alive.
class Function {
public:
    Function(std::string name, std::vector<std::string> arguments, nb::callable prepare)
        : name_(std::move(name)), arguments_(std::move(arguments)), prepare_(std::move(prepare)) {}

    nb::object call(const nb::tuple& arrays, const nb::tuple& attributes, nb::handle out) {
        Run run(arrays.size() + 1);
        Key key;
        const nb::handle first = arrays.size() > 0 ? arrays[0] : nb::handle(Py_None);
        key.add_identity(first.type());
        for (std::size_t i = 0; i <= arrays.size(); ++i) {
            const bool is_out = i == arrays.size();
            const nb::handle object = is_out ? out : arrays[i];
            if (object.is_none()) {
                key.add_identity(object);
            } else {
                key.add(run.borrow(i, object, {name_, is_out ? "out" : argument(i)}, is_out));
            }
        }
        const bool cacheable = key.add_value(attributes);

        const auto found = cacheable ? recipes_.find(key) : recipes_.end();
        std::shared_ptr<Recipe> recipe;
        if (found != recipes_.end()) {
            recipe = found->second;
        } else {
            recipe =
                std::make_shared<Recipe>(prepare_(first, run.tensors(), attributes), first.type());
            if (cacheable) remember(key, recipe);
        }
        recipe->last_use = ++clock_;
        return follow(*recipe, run, arrays, out);
    }

private:
    // The last name serves all further arrays.
    [[nodiscard]] std::string_view argument(std::size_t number) const {
        return arguments_[std::min(number, arguments_.size() - 1)];
    }

    void remember(const Key& key, const std::shared_ptr<Recipe>& recipe) {
        // It dies last, since releasing its objects may run Python.
        decltype(recipes_)::node_type oldest;
        if (recipes_.size() >= most_recipes) {
            oldest = recipes_.extract(std::ranges::min_element(
                recipes_, {}, [](const auto& entry) { return entry.second->last_use; }));
        }
        recipes_.try_emplace(key, recipe);
    }

    nb::object follow(const Recipe& recipe, Run& run, const nb::tuple& arrays,
                      nb::handle out) const {
        const std::size_t count = arrays.size();
        for (std::size_t i = 0; i < count; ++i) {
            const auto& [role, convert, unused] = recipe.inputs[i];
            if (!role) continue;
            if (!convert.is_none()) run.borrow(i, convert(arrays[i]), {name_, argument(i)}, false);
            run.give(*role, run[i].data());
        }

        std::array<nb::object, 3> results;
        for (std::size_t i = 0; i < recipe.results.size(); ++i) {
            const auto& [role, allocate, direct] = recipe.results[i];
            if (i == 0 && !out.is_none()) {
                run.prepare_to_overwrite(run[count]);
                run.give(*role, run[count].data());
            } else if (role) {
                results.at(i) = direct != nullptr ? (*direct)() : allocate();
                run.give(*role, Array(results[i], {name_, "result"}).data());
            }
        }
        run.execute(recipe.plan);
        if (!recipe.amend.is_none()) {
            const Array sums(out.is_none() ? nb::handle(results[0]) : out, {name_, "result"});
            recipe.amend(sums.as_numpy(), run[count - 1].as_numpy());
        }

        const auto result = [&](std::size_t i) -> nb::object {
            if (!results.at(i).is_valid()) return nb::borrow(i == 0 ? out : Py_None);
            return recipe.finish.is_none() ? results[i] : recipe.finish(results[i]);
        };
        if (recipe.results.size() == 1) return result(0);
        nb::list all;
        for (std::size_t i = 0; i < recipe.results.size(); ++i) all.append(result(i));
        return nb::tuple(all);
    }

    std::string name_;
    std::vector<std::string> arguments_;
    nb::callable prepare_;
    std::unordered_map<Key, std::shared_ptr<Recipe>, Key::Hash> recipes_;
    std::uint64_t clock_ = 0;
};

}  // namespace

void bind_function(nb::module_& module) {
    nb::class_<NumPyAllocator>(module, "NumPyAllocator")
        .def(nb::init<nb::object, Dims, Dims>())
        .def("__call__", &NumPyAllocator::operator());
    nb::class_<Function>(module, "Function")
        .def(nb::init<std::string, std::vector<std::string>, nb::callable>(),
             nb::sig("def __init__(self, name: str, arguments: collections.abc.Sequence[str], "
                     "prepare: collections.abc.Callable[..., object], /) -> None"))
        .def("call", &Function::call, nb::arg(), nb::arg(), nb::arg().none(),
             nb::sig("def call(self, arrays: tuple[object, ...], attributes: tuple[object, ...], "
                     "out: object, /) -> typing.Any"));
}

}  // namespace lanewise::python
