// Operators on strings, and the counting of n-grams.
#include <unordered_map>

#include "graph/derived.hpp"
#include "ops/ml.hpp"

namespace yoke {
namespace {

// Text in an attribute reaches a device as a C string.
void expect_text(Inference& op) {
  op.expect(0, Types::strings);
  const auto check = [&](const std::string& text) {
    op.check(text.find('\0') == std::string::npos, "an attribute must not contain NUL");
  };
  for (const auto& entry : op.node.attributes) {
    if (const auto* text = std::get_if<std::string>(&entry.second)) check(*text);
    if (const auto* list = std::get_if<Strings>(&entry.second)) std::ranges::for_each(*list, check);
  }
}

void infer_concat(Inference& op) {
  expect_text(op);
  op.expect_same_type({0, 1});
  op.set_shape(op.broadcast(op.shape(0), op.shape(1)));
}

void infer_match(Inference& op) {
  op.set_type(DataType::boolean);
  expect_text(op);
  op.set_shape(op.shape(0));
}

void infer_split(Inference& op) {
  op.set_type(DataType::int64, 1);
  expect_text(op);
  Dims shape = op.shape(0);
  op.set_shape(shape, 1);
  shape.push_back(Dim::unknown());
  op.set_shape(std::move(shape));
}

void infer_normalizer(Inference& op) {
  constexpr std::string_view kShape = "the input must be a vector or a single row";
  expect_text(op);
  const auto& action = op.node.get<std::string>("case_change_action");
  op.check(action == "NONE" || action == "LOWER" || action == "UPPER",
           "case_change_action must be NONE, LOWER or UPPER");
  op.check(op.rank(0) == 1 || op.rank(0) == 2, kShape);
  if (op.rank(0) == 1) return op.set_shape({Dim::unknown()});
  op.require_equal(op.shape(0)[0], 1, kShape);
  op.set_shape({1, Dim::unknown()});
}

// yoke.CountNgrams(int64[N, C]) gives float32[N, width]. `tokens` holds the n-grams one after
// another, and each has one of `lengths` and of `columns`. Each time that an n-gram is found in a
// row, with its tokens evenly spaced by at most `max_skip` others, its column grows by one.
void infer_count(Inference& op) {
  op.set_type(DataType::float32);
  op.set_shape({op.shape(0)[0], op.node.integer("width")});
}

void infer_tf_idf(Inference& op) {
  op.set_type(DataType::float32);
  const bool has_words = !op.node.get<Strings>("pool_strings").empty();
  op.expect(0, has_words ? Types::strings : Types::indices);
  op.check(has_words == op.node.get<Ints>("pool_int64s").empty(), "it needs one pool");
  const auto& mode = op.node.get<std::string>("mode");
  op.check(mode == "TF" || mode == "IDF" || mode == "TFIDF", "mode must be TF, IDF or TFIDF");
  const int64_t least = op.node.integer("min_gram_length");
  op.check(least >= 1 && least <= op.node.integer("max_gram_length"),
           "min_gram_length must be from 1 to max_gram_length");
  op.check(op.node.integer("max_skip_count") >= 0, "max_skip_count must not be negative");
  const auto& columns = op.node.get<Ints>("ngram_indexes");
  op.check(
      !columns.empty() && std::ranges::min(columns) >= 0 && std::ranges::max(columns) < kMaxSymbol,
      "ngram_indexes is out of range");
}

// What yoke.Lookup makes of each word among all of them.
Ints last_places(const Strings& words) {
  std::unordered_map<std::string_view, int64_t> last;
  Ints places(words.size());
  for (int64_t i = std::ssize(words); i-- > 0;) {
    places[i] = last.try_emplace(words[i], i).first->second;
  }
  return places;
}

// The attributes of yoke.CountNgrams, for those n-grams of the pool whose length is wanted.
Attributes wanted_ngrams(Builder& b, const Node& node, const Ints& pool, int64_t width) {
  const auto& starts = node.get<Ints>("ngram_counts");
  const auto& indexes = node.get<Ints>("ngram_indexes");
  Ints tokens, lengths, columns;
  size_t index = 0;
  for (int64_t n = 1; n <= std::ssize(starts); ++n) {
    const int64_t begin = starts[n - 1],
                  end = n < std::ssize(starts) ? starts[n] : std::ssize(pool);
    if (begin < 0 || begin > end || end > std::ssize(pool) || (end - begin) % n != 0) {
      b.fail("ngram_counts does not cut the pool into whole n-grams");
    }
    const bool is_wanted =
        n >= node.integer("min_gram_length") && n <= node.integer("max_gram_length");
    for (int64_t at = begin; at < end; at += n, ++index) {
      if (index >= indexes.size()) b.fail("ngram_indexes needs an entry for each n-gram");
      if (!is_wanted) continue;
      tokens.insert(tokens.end(), pool.begin() + at, pool.begin() + at + n);
      lengths.push_back(n);
      columns.push_back(indexes[index]);
    }
  }
  return {{"tokens", std::move(tokens)},
          {"lengths", std::move(lengths)},
          {"columns", std::move(columns)},
          {"max_skip", node.integer("max_skip_count")},
          {"width", width}};
}

// The attribute lists them in the pool's order. Most columns may have none, so the row is made only
// when a device reads it.
Value column_weights(Builder& b, const Node& node, int64_t width) {
  const auto& columns = node.get<Ints>("ngram_indexes");
  const auto& given = node.get<Floats>("weights");
  if (given.size() != columns.size()) b.fail("weights needs an entry for each n-gram");
  std::map<size_t, float> weights;
  for (size_t i = 0; i < given.size(); ++i) {
    if (weights.emplace(columns[i], given[i]).first->second != given[i])
      b.fail("n-grams that share a column must share a weight");
  }
  auto produce = [weights = std::move(weights)](size_t first, size_t count, void* into) {
    auto* row = static_cast<float*>(into);
    std::fill_n(row, count, 0.0F);
    std::for_each(weights.lower_bound(first), weights.lower_bound(first + count),
                  [&](const auto& weight) { row[weight.first - first] = weight.second; });
  };
  return derived(node.name + "#weights", DataType::float32, {width}, {}, std::move(produce));
}

void decompose_tf_idf(Builder& b, const Node& node) {
  const ValueId x = node.inputs[0];
  const auto& words = node.get<Strings>("pool_strings");
  ValueId tokens = ml::rows_of(b, x, words.empty() ? DataType::int64 : DataType::string);
  if (!words.empty()) tokens = ml::look_up(b, tokens, Tensor({std::ssize(words)}, words));
  const Ints pool = words.empty() ? node.get<Ints>("pool_int64s") : last_places(words);
  const int64_t width = std::ranges::max(node.get<Ints>("ngram_indexes")) + 1;
  ValueId y = b.emit("yoke.CountNgrams", {tokens}, wanted_ngrams(b, node, pool, width));

  const auto& mode = node.get<std::string>("mode");
  if (mode == "IDF") y = b.emit("Min", {y, b.scalar(1, DataType::float32)});
  if (mode != "TF" && !node.get<Floats>("weights").empty()) {
    y = b.emit("Mul", {y, b.graph.add(column_weights(b, node, width))});
  }
  b.give(node.output(), b.rank(x) == 1 ? b.reshape(y, {width}) : y);
}

}  // namespace

std::vector<Op> text_ops() {
  using namespace std::string_literals;
  constexpr Presence required = Presence::required;
  return {
      {.name = "RegexFullMatch",
       .since = 20,
       .attributes = {{"pattern", ""s}},
       .infer = infer_match},
      {.name = "StringConcat", .since = 20, .inputs = {2, 2}, .infer = infer_concat},
      {.name = "StringNormalizer",
       .since = 10,
       .attributes = {{"case_change_action", "NONE"s},
                      {"is_case_sensitive", int64_t{0}},
                      {"locale", ""s},
                      {"stopwords", Strings{}}},
       .infer = infer_normalizer},
      {.name = "StringSplit",
       .since = 20,
       .outputs = {1, 2},
       .attributes = {{"delimiter", ""s}, {"maxsplit", int64_t{-1}}},
       .infer = infer_split},
      ml::composite("TfIdfVectorizer",
                    {{"max_gram_length", int64_t{}, required},
                     {"max_skip_count", int64_t{}, required},
                     {"min_gram_length", int64_t{}, required},
                     {"mode", ""s, required},
                     {"ngram_counts", Ints{}, required},
                     {"ngram_indexes", Ints{}, required},
                     {"pool_int64s", Ints{}},
                     {"pool_strings", Strings{}},
                     {"weights", Floats{}}},
                    infer_tf_idf, decompose_tf_idf, 9),
      {.name = "yoke.CountNgrams",
       .attributes = {{"tokens", Ints{}},
                      {"lengths", Ints{}},
                      {"columns", Ints{}},
                      {"max_skip", int64_t{0}},
                      {"width", int64_t{0}}},
       .infer = infer_count},
  };
}

}  // namespace yoke
