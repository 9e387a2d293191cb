//===- CommandLine.cpp - Sorting the words of a command line --------------===//

#include "CommandLine.h"

#include "FlagTable.h"
#include "kiln/Support/Text.h"

using namespace kiln;

static std::string seeHelp(Command command) {
  return command == Command::None
             ? "see `kiln --help`"
             : ("see `kiln " + getInfo(command).name + " --help`").str();
}

static Error unknown(StringRef kind, StringRef word,
                     ArrayRef<std::string> known, Command command) {
  StringRef guess = findClosest(word, known);
  return makeError("unknown " + kind + " " + quote(word) + "; " +
                   (guess.empty() ? seeHelp(command)
                                  : "did you mean " + quote(guess) + "?"));
}

static Expected<Command> findCommand(StringRef word) {
  SmallVector<std::string> known;
  for (const CommandInfo &info : listCommands()) {
    if (info.name == word)
      return info.command;
    known.push_back(info.name.str());
  }
  return unknown("command", word, known, Command::None);
}

static Expected<FlagInfo> findFlag(StringRef spelling, Command command) {
  SmallVector<std::string> known;
  for (const FlagInfo &info : listFlags(command)) {
    if (info.spelling == spelling)
      return info;
    known.push_back(info.spelling.str());
  }
  for (const CommandInfo &other : listCommands())
    for (const FlagInfo &info : listFlags(other.command))
      if (info.spelling == spelling)
        return makeError(spelling + " goes after `kiln " + other.name + "`; " +
                         seeHelp(command));
  return unknown("flag", spelling, known, command);
}

Error CommandLine::parseFlag(StringRef word, ArrayRef<StringRef> &rest) {
  auto [spelling, value] = word.split('=');
  Expected<FlagInfo> info =
      findFlag(spelling == "-h" ? "--help" : spelling, command);
  if (!info)
    return info.takeError();
  if (info->value.empty()) {
    // Scripts for tfcompile write its switches with a value.
    if (command == Command::TFCompile && value == "false")
      return Error::success();
    if (word.contains('=') &&
        !(command == Command::TFCompile && value == "true"))
      return makeError(spelling + " takes no value");
  } else {
    if (!word.contains('=') && !rest.empty() && !rest[0].starts_with("--"))
      value = rest.consume_front();
    if (value.empty())
      return makeError(spelling + " needs a value: " + spelling + " " +
                       info->value);
  }
  if (has(info->flag) && !info->repeats && get(info->flag) != value)
    return makeError(spelling + " is given twice, with different values");
  values[info->flag].push_back(value);
  inOrder.emplace_back(info->flag, value);
  return Error::success();
}

std::vector<CommandLine> CommandLine::splitBefore(Flag flag) const {
  std::vector<CommandLine> parts(1);
  for (auto [given, value] : inOrder) {
    if (given == flag)
      parts.emplace_back();
    parts.back().values[given].push_back(value);
  }
  return parts;
}

Expected<CommandLine> CommandLine::parse(ArrayRef<StringRef> words) {
  CommandLine line;
  bool flagsEnded = false;
  while (!words.empty()) {
    StringRef word = words.consume_front();
    if (!flagsEnded && word == "--") {
      flagsEnded = true;
    } else if (!flagsEnded && word.starts_with("-")) {
      if (Error error = line.parseFlag(word, words))
        return error;
    } else if (line.command == Command::None && word == "help") {
      line.values[Flag::Help].emplace_back();
    } else if (line.command == Command::None) {
      if (Error error = findCommand(word).moveInto(line.command))
        return error;
    } else if (line.model.empty() && takesModel(line.command)) {
      line.model = word;
    } else {
      return makeError("unexpected argument " + quote(word) +
                       "; each value needs its own flag, " +
                       seeHelp(line.command));
    }
  }
  if (takesModel(line.command) && line.model.empty() && !line.has(Flag::Help))
    return makeError("no MODEL is given; " + seeHelp(line.command));
  return line;
}
