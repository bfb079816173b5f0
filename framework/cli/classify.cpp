// `yoke classify`: runs a model on many pictures, and shows the best classes of each.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <boost/algorithm/string/trim.hpp>
#include <cmath>
#include <deque>
#include <fstream>
#include <numeric>
#include <yoke/error.hpp>
#include <yoke/image_input.hpp>
#include <yoke/session.hpp>
#include <yoke/threads.hpp>

#include "commands.hpp"
#include "report.hpp"

namespace yoke::cli {
namespace {

namespace fs = std::filesystem;

std::vector<std::string> read_labels(const std::string& path) {
  std::vector<std::string> labels;
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    if (line.find('\0') != line.npos || line.starts_with("\xff\xfe") ||
        line.starts_with("\xfe\xff"))
      throw InputError(fmt::format("--labels {}: expected text in UTF-8", path));
    if (line.starts_with("\xef\xbb\xbf")) line.erase(0, 3);
    labels.push_back(boost::trim_copy(line));
  }
  if (!file.eof()) {
    throw InputError(fmt::format("--labels {}: cannot read it: {}", path,
                                 std::generic_category().message(errno)));
  }
  while (!labels.empty() && labels.back().empty()) labels.pop_back();
  return labels;
}

// Of the first output, which must have one axis longer than 1. Wide integers are classes, not
// scores.
std::vector<double> scores_in(const Tensors& outputs) {
  const NamedTensor& first = *outputs.begin();
  const auto* tensor = std::get_if<Tensor>(&first.value);
  constexpr std::array kNoScores{DataType::string, DataType::int32, DataType::int64};
  if (tensor == nullptr || std::ranges::count(kNoScores, tensor->type()) > 0 ||
      tensor->size() < 2 ||
      std::ranges::max(tensor->shape()) != static_cast<int64_t>(tensor->size())) {
    throw ModelError(fmt::format("output \"{}\": expected a score for each class, got {}",
                                 first.name, to_string(first.value)));
  }
  return tensor->to_doubles();
}

void apply_softmax(std::vector<double>& scores) {
  const double most = std::ranges::max(scores);
  double sum = 0;
  for (double& score : scores) sum += score = std::exp(score - most);
  for (double& score : scores) score /= sum;
}

// From the highest down. A NaN comes first, as in numpy's argmax, so that it shows.
std::vector<size_t> best_of(const std::vector<double>& scores, size_t count) {
  std::vector<size_t> order(scores.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, [&](size_t a, size_t b) {
    return !std::isnan(scores[b]) && (std::isnan(scores[a]) || scores[a] > scores[b]);
  });
  order.resize(std::min(count, order.size()));
  return order;
}

// Prints text as the answers come, or JSON at the end.
class Answers {
 public:
  explicit Answers(const Request& request) : request_(request) {
    if (flags().labels) labels_ = read_labels(*flags().labels);
  }

  void make_room_for(const std::vector<fs::path>& pictures) {
    for (const fs::path& path : pictures) width_ = std::max(width_, path.native().size());
  }

  void add(const fs::path& path, std::vector<double> scores) {
    if (flags().labels && labels_.size() != scores.size()) {
      throw ConfigError(fmt::format("--labels {}: expected a line for each of {} classes, got {}",
                                    *flags().labels, scores.size(), labels_.size()));
    }
    ++added_;
    if (flags().softmax) apply_softmax(scores);
    Json classes = Json::array();
    Table lines;
    for (const size_t index : best_of(scores, flags().top)) {
      const std::string label = labels_.empty() ? fmt::format("class {}", index) : labels_[index];
      classes.push_back({{"index", index}, {"label", label}, {"score", scores[index]}});
      lines.push_back({fmt::format("{:{}}  {:7.3f}  {}", lines.empty() ? path.native() : "", width_,
                                   scores[index], label)});
    }
    if (!request_.json) return print_table(lines);
    pictures_.push_back({{"path", path.native()}, {"classes", classes}});
  }

  void skip(const fs::path& path, std::string why) {
    if (!why.starts_with(path.native() + ": ")) why.insert(0, path.native() + ": ");
    print_message(why);
    pictures_.push_back({{"path", path.native()}, {"error", why}});
    ++skipped_;
  }

  void finish() const {
    if (request_.json) print_json({{"pictures", pictures_}});
    if (skipped_ > 0)
      throw InputError(fmt::format("{} of {} were skipped", skipped_, skipped_ + added_));
  }

 private:
  const ClassifyFlags& flags() const { return request_.classify; }

  const Request& request_;
  std::vector<std::string> labels_;
  Json pictures_ = Json::array();
  size_t width_ = 0, added_ = 0, skipped_ = 0;
};

// Of several arguments, a folder without pictures is skipped.
std::vector<fs::path> pictures_in(const std::vector<std::string>& arguments, Answers& answers) {
  std::vector<fs::path> pictures;
  for (const std::string& argument : arguments) {
    if (std::error_code absent; !fs::is_directory(argument, absent)) {
      pictures.emplace_back(argument);
      continue;
    }
    try {
      std::ranges::move(find_images(argument), std::back_inserter(pictures));
    } catch (const InputError& error) {
      if (arguments.size() == 1) throw;
      answers.skip(argument, error.what());
    }
  }
  return pictures;
}

}  // namespace

void classify_command(const Request& request) {
  Deployment deployment = deploy(request);
  const Model model = load_model(deployment, request);
  const std::vector<ValueInfo> inputs = model.inputs();
  if (inputs.size() != 1 || model.outputs().empty()) {
    throw ModelError(fmt::format("expected a model with one input and an output, got {} and {}",
                                 inputs.size(), model.outputs().size()));
  }
  const ImageInput input(inputs[0]);
  Answers answers(request);
  const std::vector<fs::path> pictures = pictures_in(request.inputs, answers);
  answers.make_room_for(pictures);
  show_progress("Compiling");
  const Session session(model, deployment.options);
  const auto classify = [&](const fs::path& path) {
    return scores_in(session.run({{inputs[0].name, input.load_reduced(path)}}));
  };

  // Each picture is decoded and run on a thread of its own, and the oldest is awaited.
  const size_t ahead = thread_count(deployment.options.threads) + 1;
  std::deque<std::future<std::vector<double>>> pending;
  for (size_t done = 0; done < pictures.size(); ++done, pending.pop_front()) {
    for (size_t i = done + pending.size(); i < std::min(done + ahead, pictures.size()); ++i)
      pending.push_back(std::async(std::launch::async, classify, pictures[i]));
    show_step("Classifying", done, pictures.size());
    try {
      answers.add(pictures[done], pending.front().get());
    } catch (const InputError& error) {
      answers.skip(pictures[done], error.what());
    }
  }
  answers.finish();
}

}  // namespace yoke::cli
