// Text for a terminal. tests/python/test_hostile_names.py follows names to where they are shown.
#include <gtest/gtest.h>

#include <yoke/log.hpp>
#include <yoke/printable.hpp>

namespace yoke {
namespace {

TEST(Printable, KeepsTextAndSpellsOutTheRest) {
  const std::pair<std::string, std::string> cases[]{
      {"größe 日本 \U0001F600", "größe 日本 \U0001F600"},
      {"a\tb\r\nc", "a b  c"},
      {{'\0', '\x1b', '\x7f'}, R"(\x00\x1b\x7f)"},
      {"\u2028", R"(\xe2\x80\xa8)"},
      {"\u009b \x9b", R"(\xc2\x9b \x9b)"},
      {"\xc0\x9b \xed\xa0\x80", R"(\xc0\x9b \xed\xa0\x80)"},  // overlong, and a surrogate
      {"\xe6z\xe6\x97", R"(\xe6z\xe6\x97)"},                  // cut short
  };
  for (const auto& [given, shown] : cases) EXPECT_EQ(printable(given), shown);
}

TEST(Printable, CutsBetweenCharacters) {
  EXPECT_EQ(printable("日本語", 3), "日本語");
  EXPECT_EQ(printable("日本語", 2), "日…");
}

TEST(Printable, ServesTheDefaultLog) {
  set_log_handler({});
  testing::internal::CaptureStderr();
  log(LogLevel::warning, "a\x1b[2J\nb");
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "yoke: a\\x1b[2J b\n");
}

}  // namespace
}  // namespace yoke
