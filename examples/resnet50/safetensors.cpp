// The format: the length of a header in 8 bytes, the header in JSON, then the tensors' data. The
// header gives each tensor's type, shape, and range of bytes within the data.

#include "safetensors.hpp"

#include <array>
#include <map>
#include <memory>
#include <nlohmann/json.hpp>

namespace resnet50 {
namespace {

using Json = nlohmann::json;

constexpr std::uint64_t max_header_bytes = 100'000'000;  // The format's own limit.

struct Entry {
    std::string type;
    Shape shape;
    std::uint64_t begin = 0;
    std::uint64_t end = 0;
};

class Safetensors {
public:
    explicit Safetensors(const Path& path) : path_(path), file_(open_file(path)) {
        const std::string header = read_header();
        data_start_ = file_.tellg();
        try {
            parse_entries(header);
        } catch (const Json::exception& error) {
            fail(std::string("has a damaged header: ") + error.what());
        }
        const std::uint64_t data_bytes = file_size(path) - data_start_;
        for (const auto& [name, entry] : entries_) {
            if (entry.end > data_bytes) {
                fail("is cut off: " + name + " ends at byte " + std::to_string(entry.end) +
                     " of the data, but there are only " + std::to_string(data_bytes));
            }
        }
    }

    std::vector<float> read(const std::string& name, const Shape& shape) {
        const auto found = entries_.find(name);
        if (found == entries_.end()) fail("has no tensor named " + name);
        const Entry& entry = found->second;
        if (entry.type != "F32") fail(name + " has type " + entry.type + ", but must be F32");
        if (entry.shape != shape) {
            fail(name + " has shape " + Json(entry.shape).dump() + ", but must have " +
                 Json(shape).dump());
        }
        std::vector<float> values(elements_of(shape));
        const std::size_t bytes = values.size() * sizeof(float);
        if (entry.begin > entry.end || entry.end - entry.begin != bytes) {
            fail("has a damaged header: the offsets of " + name + " do not fit its shape");
        }
        file_.seekg(data_start_ + static_cast<std::streamoff>(entry.begin));
        if (!read_bytes(values.data(), bytes)) fail("cannot be read up to the end of " + name);
        return values;
    }

private:
    std::string read_header() {
        std::uint64_t length = 0;
        if (!read_bytes(&length, sizeof length) || length > max_header_bytes ||
            file_.peek() != '{') {
            fail("is not a safetensors file");
        }
        std::string header(length, ' ');
        if (!read_bytes(header.data(), length)) fail("is cut off inside its header");
        return header;
    }

    void parse_entries(const std::string& header) {
        const Json tensors = Json::parse(header);
        for (const auto& [name, tensor] : tensors.items()) {
            if (name == "__metadata__") continue;
            const auto [begin, end] = tensor.at("data_offsets").get<std::array<std::uint64_t, 2>>();
            entries_[name] = {.type = tensor.at("dtype").get<std::string>(),
                              .shape = tensor.at("shape").get<Shape>(),
                              .begin = begin,
                              .end = end};
        }
    }

    bool read_bytes(void* to, std::size_t bytes) {
        return file_.read(static_cast<char*>(to), static_cast<std::streamsize>(bytes)).good();
    }

    [[noreturn]] void fail(const std::string& problem) const { throw FileError(path_, problem); }

    Path path_;
    std::ifstream file_;
    std::streamoff data_start_ = 0;
    std::map<std::string, Entry> entries_;
};

}  // namespace

Parameters open_safetensors(const Path& path) {
    return std::bind_front(&Safetensors::read, std::make_shared<Safetensors>(path));
}

}  // namespace resnet50
