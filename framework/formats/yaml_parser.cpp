// Builds a YAML value from yaml-cpp's events. Its own tree would keep duplicate keys, ignore merge
// keys, and leave aliases to expand without bound in whoever walks it.
#include <fmt/core.h>
#include <yaml-cpp/emitterstyle.h>
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/parser.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <set>
#include <sstream>
#include <yoke/error.hpp>

#include "formats/yaml.hpp"

namespace yoke::yaml {
namespace {

using Kind = Value::Kind;

constexpr size_t most_file_bytes = 16 << 20;
constexpr size_t most_tree_bytes = 128 << 20;
constexpr size_t most_depth = 32;
constexpr size_t most_marks = 1'000'000;

// yaml-cpp queues all the tokens between brackets before it gives an event, at some hundred bytes
// each. A token is such a mark, or follows one.
size_t count_marks(std::string_view text) {
  constexpr std::string_view marks = "[]{},:?&*!\"'#-";
  return std::ranges::count_if(text, [&](char c) { return marks.find(c) != marks.npos; });
}

size_t depth_of(const Value& value) {
  size_t below = 0;
  for (const Value& child : value.children) below = std::max(below, depth_of(child));
  return 1 + below;
}

// Refuses duplicate keys, and replaces `<<` by those of its entries that the map lacks.
void finish_map(Value& map) {
  std::set<std::string> seen;
  Value merged;
  for (size_t i = 0; i < map.keys.size();) {
    const Value& key = map.keys[i];
    const bool merges = key.scalar == "<<" && !key.quoted;
    if (merges ? merged.kind != Kind::null : !seen.insert(key.scalar).second) {
      key.fail(fmt::format("the key \"{}\" is given twice", key.scalar));
    }
    if (merges) {
      merged = std::move(map.children[i]);
      map.keys.erase(map.keys.begin() + i);
      map.children.erase(map.children.begin() + i);
    } else {
      ++i;
    }
  }
  for (const Value& source : merged.as_list()) {
    for (size_t i = 0; i < source.as_map("a map to merge").size(); ++i) {
      if (!seen.insert(source.keys[i].scalar).second) continue;
      map.keys.push_back(source.keys[i]);
      map.children.push_back(source.children[i]);
    }
  }
}

// yaml-cpp takes no lone CR for a line break, and overlooks an unclosed quote if white space ends
// the text. Both would drop keys in silence.
std::string mend(std::string text) {
  if (text.find('\0') != std::string::npos) return text;  // UTF-16, whose bytes are not characters
  if (text.find('\n') == std::string::npos) std::replace(text.begin(), text.end(), '\r', '\n');
  return text.erase(text.find_last_not_of(" \t\r\n") + 1);
}

// The likely cause of a syntax error.
std::string_view advice(const YAML::Exception& error, const std::string& text) {
  if (error.msg == YAML::ErrorMsg::EOF_IN_SCALAR) return ". Is a quote left open?";
  if (error.msg.starts_with(YAML::ErrorMsg::UNKNOWN_ANCHOR)) {
    return ". Put a glob that starts with * in quotes.";
  }
  if (text.starts_with("```")) return ". Remove the Markdown fence around it.";
  if (text.find("\n\t") != std::string::npos) return ". Indent with spaces, not tabs.";
  if (text.find("\u00a0") != std::string::npos) return ". The text holds a no-break space.";
  return "";
}

class Builder final : public YAML::EventHandler {
 public:
  Builder(std::string file, std::string name) : file_(std::move(file)), name_(std::move(name)) {}

  Value build(const std::string& text) {
    const Value whole{.where = file_.empty() ? name_ : file_};
    if (text.size() > most_file_bytes)
      whole.fail(fmt::format("expected YAML of at most {} MiB", most_file_bytes >> 20));
    if (count_marks(text) > most_marks)
      whole.fail(fmt::format("expected YAML with at most {} marks of punctuation", most_marks));
    std::istringstream stream(mend(text));
    Value root{.where = file_, .name = name_};
    try {
      YAML::Parser parser(stream);
      if (parser.HandleNextDocument(*this)) root = std::move(document_);
      // A file may close with a bare `---`, which starts an empty document.
      if (parser.HandleNextDocument(*this) &&
          (document_.kind != Kind::null || parser.HandleNextDocument(*this))) {
        fail(document_start_, "expected one YAML document, but more follows");
      }
    } catch (const YAML::Exception& error) {
      fail(error.mark, fmt::format("not valid YAML: {}{}", error.msg, advice(error, text)));
    }
    return root;
  }

  void OnDocumentStart(const YAML::Mark& mark) override { document_start_ = mark; }
  void OnDocumentEnd() override {}
  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    open(Kind::null, mark, anchor);
    close();
  }
  void OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                const std::string& text) override {
    // YAML would keep them as part of the text, and a `match` would then fit no device.
    const bool quoted = tag == "!";
    if (!quoted && (text.starts_with("“") || text.starts_with("‘") || text.starts_with("„"))) {
      fail(mark, fmt::format("{} has typographic quotes. Use \" or '.", text));
    }
    open(Kind::scalar, mark, anchor);
    open_.back().value.scalar = text;
    open_.back().value.quoted = quoted;
    charge(text.size(), mark);
    close();
  }
  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    const auto found = anchors_.find(anchor);
    if (found == anchors_.end()) fail(mark, "an alias refers to a value that contains it");
    charge(found->second.bytes, mark);
    check_depth(depth_of(found->second.value), mark);
    Value copy = found->second.value;
    copy.where = locate(mark);
    attach(std::move(copy), mark);
  }
  void OnSequenceStart(const YAML::Mark& mark, const std::string&, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value) override {
    open(Kind::list, mark, anchor);
  }
  void OnSequenceEnd() override { close(); }
  void OnMapStart(const YAML::Mark& mark, const std::string&, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value) override {
    open(Kind::map, mark, anchor);
  }
  void OnMapEnd() override {
    finish_map(open_.back().value);
    close();
  }

 private:
  struct Open {
    Value value;
    YAML::Mark mark;
    YAML::anchor_t anchor;
    size_t bytes_before;
  };
  struct Anchored {
    Value value;
    size_t bytes;
  };

  std::string locate(const YAML::Mark& mark) const {
    return file_.empty() ? "" : fmt::format("{}:{}", file_, mark.line + 1);
  }

  [[noreturn]] void fail(const YAML::Mark& mark, std::string_view message) const {
    Value{.where = file_.empty() ? name_ : locate(mark)}.fail(message);
  }

  // Every copy of a value or of a name is charged before it is made.
  void charge(size_t bytes, const YAML::Mark& mark) {
    bytes_ += bytes;
    if (bytes_ <= most_tree_bytes) return;
    fail(mark, fmt::format("too large, once its aliases are expanded: the limit is {} MiB",
                           most_tree_bytes >> 20));
  }

  void check_depth(size_t more, const YAML::Mark& mark) const {
    if (open_.size() + more > most_depth)
      fail(mark, fmt::format("nested too deeply: the limit is {}", most_depth));
  }

  // A list's items go by the name of the list.
  void give_name(Value& value, const std::string& name, const YAML::Mark& mark) {
    charge(name.size(), mark);
    value.name = name;
    if (value.kind != Kind::list) return;
    for (Value& item : value.children) give_name(item, name, mark);
  }

  void open(Kind kind, const YAML::Mark& mark, YAML::anchor_t anchor) {
    check_depth(1, mark);
    open_.push_back({{.kind = kind, .where = locate(mark)}, mark, anchor, bytes_});
    charge(sizeof(Value) + file_.size(), mark);
  }

  void close() {
    Open done = std::move(open_.back());
    open_.pop_back();
    if (done.anchor != YAML::NullAnchor) {
      const size_t bytes = bytes_ - done.bytes_before;
      charge(bytes, done.mark);
      anchors_[done.anchor] = {done.value, bytes};
    }
    attach(std::move(done.value), done.mark);
  }

  void attach(Value value, const YAML::Mark& mark) {
    if (open_.empty()) {
      give_name(value, name_, mark);
      document_ = std::move(value);
      return;
    }
    Value& parent = open_.back().value;
    if (parent.kind == Kind::list) {
      parent.children.push_back(std::move(value));
    } else if (parent.keys.size() == parent.children.size()) {
      value.as_text("a name as the key");
      parent.keys.push_back(std::move(value));
    } else {
      give_name(value, parent.keys.back().scalar, mark);
      // The parser marks an absent value at whatever follows it.
      if (value.kind == Kind::null) value.where = parent.keys.back().where;
      parent.children.push_back(std::move(value));
    }
  }

  std::string file_, name_;
  Value document_;
  YAML::Mark document_start_;
  std::vector<Open> open_;
  std::map<YAML::anchor_t, Anchored> anchors_;
  size_t bytes_ = 0;
};

}  // namespace

Value load(const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary);
  std::string text;
  for (char block[4096]; file && text.size() <= most_file_bytes;) {
    text.append(block, file.read(block, sizeof block).gcount());
  }
  if (!file && !file.eof()) {
    throw ConfigError(fmt::format("{}: cannot read it: {}", path.string(), std::strerror(errno)));
  }
  return Builder(path.string(), "").build(text);
}

Value parse(std::string_view text, const std::string& name) {
  return Builder("", name).build(std::string(text));
}

}  // namespace yoke::yaml
