// Predicts times from a device's profile.
#include "scheduler/profile.hpp"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

namespace yoke {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Curve, points)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Link, latency, per_byte)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Profile, curves, launch, wake, upload, download, is_narrow,
                                   doubts)

namespace {

// A stored profile may come from anyone's compiled file.
bool is_sound(const Profile& profile) {
  constexpr double kMost = 1e15;
  const auto is_time = [](double time) { return time >= 0 && time <= kMost; };
  const auto rises = [&](const Curve& curve) {
    double last = 0;
    for (const auto& [amount, time] : curve.points) {
      if (amount < last + 1 || amount > kMost || !is_time(time)) return false;
      last = amount;
    }
    return last > 0;
  };
  const std::array times{profile.launch,           profile.wake,
                         profile.upload.latency,   profile.upload.per_byte,
                         profile.download.latency, profile.download.per_byte};
  return std::ranges::all_of(profile.curves, rises) && std::ranges::all_of(times, is_time);
}

}  // namespace

double Curve::operator()(double amount) const {
  const auto next =
      std::ranges::find_if(points, [&](auto& point) { return point.first >= amount; });
  if (next == points.begin()) return next->second;
  const auto [low, low_time] = *(next - 1);
  if (next != points.end())
    return std::lerp(low_time, next->second, (amount - low) / (next->first - low));
  // Past the end, the last stretch's slope holds, within reason: it may be mostly noise.
  const double average = low_time / low;
  const double slope =
      points.size() < 2 ? average : (low_time - (next - 2)->second) / (low - (next - 2)->first);
  return low_time + std::clamp(slope, average / 2, average * 1.25) * (amount - low);
}

double Profile::time_of(const Work& work, double all_weights) const {
  if (work.kind == Work::Kind::none) return 0;
  const double computing = (*this)[work.kind](work.amount);
  const double in_use = std::max({work.steps > 1 ? 0 : all_weights, work.weight_bytes, 1.0});
  const double reading = (*this)[Work::Kind::weights](in_use) * work.weight_bytes / in_use;
  const Curve& stream = (*this)[Work::Kind::stream];
  const double moving = stream(work.moved_bytes) - stream(0);
  // The three overlap, but not wholly.
  return work.steps * std::sqrt(computing * computing + reading * reading + moving * moving);
}

void Profile::complete() {
  const std::array<Curve, Work::kKinds> measured = curves;
  for (size_t kind = 0; kind < curves.size(); ++kind) {
    if (!curves[kind].points.empty()) continue;
    // The first measured kind of its own sort, or else of any, says how the device compares.
    const auto sort = [](size_t k) { return Work::is_arithmetic(static_cast<Work::Kind>(k)); };
    std::optional<size_t> like;
    for (size_t other = curves.size(); other-- > 0;) {
      if (measured[other].points.empty()) continue;
      if (!like || sort(other) == sort(kind) || sort(*like) != sort(kind)) like = other;
    }
    curves[kind] = nominal().curves[kind];
    if (!like) continue;
    const auto [amount, time] = measured[*like].points.back();
    const double ratio = time / nominal().curves[*like](amount);
    const double least = measured[*like].points.front().second;
    for (auto& point : curves[kind].points) point.second = std::max(point.second * ratio, least);
  }
}

const Profile& Profile::nominal() {
  static const Profile kNominal = [] {
    // In the order of Work::Kind, operations or bytes in a microsecond.
    constexpr std::array<double, Work::kKinds> kRates{1e5, 1e5, 1e5, 2e4, 5e4, 2e4, 5e3, 2e4};
    constexpr double kLeastTime = 0.1;
    constexpr Link kLink{10, 1e-4};
    Profile profile{.launch = 10, .upload = kLink, .download = kLink};
    for (size_t kind = 0; kind < kRates.size(); ++kind)
      profile.curves[kind].points = {{kLeastTime * kRates[kind], kLeastTime}, {kRates[kind], 1}};
    return profile;
  }();
  return kNominal;
}

std::string Profile::to_json() const { return nlohmann::json(*this).dump(); }

std::optional<Profile> Profile::from_json(std::string_view text) {
  try {
    auto profile = nlohmann::json::parse(text).get<Profile>();
    return is_sound(profile) ? std::optional(std::move(profile)) : std::nullopt;
  } catch (const nlohmann::json::exception&) {
    return {};
  }
}

}  // namespace yoke
