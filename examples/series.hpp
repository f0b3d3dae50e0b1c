// A time series in files: read from a table of numbers, and drawn as SVG beside a fit to it.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <fstream>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

struct Series {
  std::vector<double> times;
  std::vector<double> values;  ///< A row for each time.

  [[nodiscard]] std::size_t width() const { return values.size() / times.size(); }
};

/// The cells of a line. They are parted by semicolons if it has any, else by commas or tabs, else
/// by spaces, and lose the spaces and quotes around them.
inline std::vector<std::string> cells_of(const std::string& line) {
  const auto has = [&](char mark) { return line.find(mark) != std::string::npos; };
  const char parting = has(';') ? ';' : has(',') ? ',' : has('\t') ? '\t' : ' ';
  std::vector<std::string> cells;
  std::istringstream stream(line + parting);
  for (std::string cell; std::getline(stream, cell, parting);) {
    cell.erase(cell.find_last_not_of(" \t\"") + 1);
    cell.erase(0, cell.find_first_not_of(" \t\""));
    if (!cell.empty() || parting != ' ') cells.push_back(cell);
  }
  return cells;
}

/// With any line ends, and without a byte order mark.
inline std::istringstream text_of(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  std::string text;
  for (char byte = 0; file.get(byte);) {
    if (byte != '\r' || file.peek() != '\n') text += byte == '\r' ? '\n' : byte;
  }
  if (!file.eof()) throw std::runtime_error("cannot read " + path);
  return std::istringstream(text.substr(text.starts_with("\xEF\xBB\xBF") ? 3 : 0));
}

/// Each line has a time and then its values. The first line may be a heading. A # and a space begin
/// a comment, so that a spreadsheet's #N/A is an error.
inline Series read_series(const std::string& path) {
  std::istringstream file = text_of(path);
  Series series;
  std::string line;
  bool may_be_heading = true;
  for (int number = 1; std::getline(file, line); ++number) {
    const auto refuse = [&](const std::string& problem) {
      throw std::runtime_error(path + ":" + std::to_string(number) + ": " + problem);
    };
    std::vector<double> row;
    for (const std::string& word : cells_of(line.substr(0, (line + ' ').find("# ")))) {
      char* rest = nullptr;
      row.push_back(std::strtod(word.c_str(), &rest));
      if (!word.empty() && *rest == 0 && std::isfinite(row.back())) continue;
      if (!may_be_heading || row.size() > 1 || word.starts_with('#')) {
        refuse("'" + word + "' is not a finite number");
      }
      may_be_heading = false;
      row.clear();
      break;
    }
    if (row.empty()) continue;
    may_be_heading = false;
    if (row.size() < 2) refuse("expected a time and at least one value");
    if (!series.times.empty() && row.size() != series.width() + 1) {
      refuse("expected " + std::to_string(series.width() + 1) + " numbers, as in the lines above");
    }
    if (!series.times.empty() && row[0] <= series.times.back()) refuse("the times must rise");
    series.times.push_back(row[0]);
    series.values.insert(series.values.end(), row.begin() + 1, row.end());
  }
  if (series.times.size() < 2) throw std::runtime_error(path + ": expected two rows or more");
  return series;
}

/// `fit` is laid out as `data.values` is.
inline void write_plot(const std::string& path, const Series& data,
                       const std::vector<double>& fit) {
  const auto [least, most] = std::ranges::minmax(data.values);
  const double range = most > least ? most - least : 1;
  const double duration = data.times.back() - data.times.front();
  std::ofstream svg(path);
  svg << "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 840 500' font-family='sans-serif'"
         " font-size='14'>\n<rect width='840' height='500' fill='white'/>\n"
         "<path d='M90 40V450H810' fill='none' stroke='gray'/>\n"
         "<text x='90' y='24'>The data (pale) and the fit (dashed) over time</text>\n";
  for (const double share : {0.0, 0.25, 0.5, 0.75, 1.0}) {
    svg << "<text text-anchor='middle' y='472' x='" << 90 + (720 * share) << "'>"
        << data.times.front() + (share * duration) << "</text>\n"
        << "<text text-anchor='end' x='84' y='" << 435 - (370 * share) << "'>"
        << least + (share * range) << "</text>\n";
  }
  const auto draw = [&](const std::vector<double>& values, std::size_t column, const char* style) {
    svg << "<polyline fill='none' stroke='hsl(" << 210 + (360 * column / data.width())
        << ",70%,40%)' " << style << " points='";
    for (std::size_t row = 0; row < data.times.size(); ++row) {
      svg << 90 + (720 * (data.times[row] - data.times.front()) / duration) << ','
          << 430 - (370 * (values[(row * data.width()) + column] - least) / range) << ' ';
    }
    svg << "'/>\n";
  };
  for (std::size_t column = 0; column < data.width(); ++column) {
    draw(data.values, column, "stroke-width='6' stroke-opacity='0.3'");
    draw(fit, column, "stroke-width='1.5' stroke-dasharray='6 3'");
  }
  svg << "</svg>\n";
  svg.close();
  if (!svg) throw std::runtime_error("cannot write " + path);
}
