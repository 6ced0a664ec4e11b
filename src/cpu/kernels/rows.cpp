#include "cpu/kernels/rows.hpp"

#include "core/text.hpp"

namespace lanewise::cpu {

using jit::Builder;
using jit::Vec;

namespace {

// Along a row, vectors go in pairs, which halves the chain of dependent operations.
constexpr int pair = 2;

}  // namespace

RowForm RowForm::along_rows(const jit::Target& target, Index length, int streams) {
    return {true, streams, static_cast<int>(length % target.lanes),
            length > sum_block * pair * target.lanes};
}

RowForm RowForm::across_rows(const jit::Target& target, Index length, Index rows, int streams) {
    return {false, streams, static_cast<int>(rows % target.lanes), length > sum_block};
}

std::string RowForm::name() const {
    return text("{}{}_tail{}{}_{}_to_{}", along ? "along" : "across", streams, tail,
                blocked ? "_blocked" : "", name_of(src), name_of(dst));
}

void RowTile::for_each(Builder& b, const RowForm& form, const jit::Address& rows,
                       const std::function<void(const RowTile&)>& body) {
    const auto field = [&](auto member) { return Builder::member(rows, member); };
    const Pointers start{b.load_scalar(field(&Rows::src)), b.load_scalar(field(&Rows::dst))};
    walk(b, start, load_walk(b, field(&Rows::planes)), [&](Pointers plane) {
        Walk across = load_walk(b, field(&Rows::rows));
        Walk along = load_walk(b, field(&Rows::elements));
        Walk& adjacent = form.along ? along : across;
        adjacent = {adjacent.count, bytes_of(form.src), bytes_of(form.dst)};
        walk(b, plane, across,
             form.along ? std::vector{form.streams, 1} : vector_steps(b, form.streams, form.tail),
             [&](Pointers at, int count) { body(RowTile(b, form, at, across, along, count)); });
    });
}

RowTile::RowTile(Builder& b, const RowForm& form, Pointers start, const Walk& rows,
                 const Walk& elements, int count)
    : b_(b),
      form_(form),
      start_(start),
      elements_(elements),
      count_(count),
      streams_(form.along ? count : static_cast<int>(ceil_div(count, b.lanes()))),
      src_offsets_(multiples(rows.src * (form.along ? 1 : b.lanes()), streams_)),
      dst_offsets_(multiples(rows.dst * (form.along ? 1 : b.lanes()), streams_)),
      next_(rows.src * count) {}

std::vector<int> RowTile::steps() const {
    return form_.along ? vector_steps(b_, pair, form_.tail) : std::vector{1};
}

RowTile::Place RowTile::place(Pointers at, int stream, int vector, int step) const {
    const Index first = Index{vector} * b_.lanes();
    const int count = std::min(form_.along ? step : count_, b_.lanes());
    return {{at.src, src_offsets_[stream], first * bytes_of(form_.src)},
            {at.dst, dst_offsets_[stream], first * bytes_of(form_.dst)},
            {form_.src, count},
            {form_.dst, count},
            stream};
}

std::vector<Vec> RowTile::reduce(Reduction reduction,
                                 const std::function<Vec(const Place&)>& term) const {
    const auto both = [&](Vec first, Vec second) { return combine(b_, reduction, first, second); };
    const Accumulators accumulators(b_, reduction, streams_, form_.blocked);
    accumulators.collect(start_, elements_, steps(), [&](Pointers at, int step) {
        for (int stream = 0; stream < streams_; ++stream) {
            Vec value = term(place(at, stream, 0, step));
            if (step > b_.lanes()) value = both(value, term(place(at, stream, 1, step)));
            if (form_.along && step < b_.lanes()) {
                value = b_.keep_first(step, value, identity_of(reduction));
            }
            accumulators.add(stream, value);
        }
    });
    std::vector<Vec> results;
    for (int stream = 0; stream < streams_; ++stream) {
        const Vec result = accumulators.result(stream);
        results.push_back(form_.along ? b_.reduce(result, both) : result);
    }
    return results;
}

void RowTile::map(const std::function<void(const Place&)>& visit) const {
    walk(b_, start_, elements_, steps(), [&](Pointers at, int step) {
        for (int stream = 0; stream < streams_; ++stream) {
            visit(place(at, stream, 0, step));
            if (step > b_.lanes()) visit(place(at, stream, 1, step));
        }
    });
}

void RowTile::prefetch_next(const Place& place) const {
    b_.prefetch({place.src.base + next_, place.src.index, place.src.offset}, 2);
}

}  // namespace lanewise::cpu
