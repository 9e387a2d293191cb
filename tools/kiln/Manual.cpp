//===- Manual.cpp - The help, the manual page and completions -------------===//

#include "Manual.h"

#include "FlagTable.h"
#include "Options.h"

#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Format.h"
#include "llvm/Support/raw_ostream.h"

using namespace kiln;

//===----------------------------------------------------------------------===//
// The manual page
//===----------------------------------------------------------------------===//

/// Keeps roff from reading `text` as a request, or prettifying what a reader
/// might paste.
static std::string escapeForRoff(StringRef text) {
  std::string result;
  for (char c : text) {
    if (c == '.' && (result.empty() || result.back() == '\n'))
      result += "\\&";
    result += c == '\\'   ? "\\e"
              : c == '-'  ? "\\-"
              : c == '\'' ? "\\(aq"
              : c == '`'  ? "\\(ga"
                          : std::string(1, c);
  }
  return result;
}

static void printRoffFlags(Command command, raw_ostream &os) {
  for (const FlagInfo &flag : listFlags(command)) {
    if (flag.flag == Flag::Help && command != Command::None)
      continue;
    os << ".TP\n\\fB" << escapeForRoff(flag.spelling) << "\\fR";
    if (!flag.value.empty())
      os << " \\fI" << escapeForRoff(flag.value) << "\\fR";
    os << '\n' << escapeForRoff(flag.describe()) << '\n';
  }
}

/// A usage text is a synopsis, and then prose and indented examples.
static void printRoffUsage(StringRef usage, raw_ostream &os) {
  for (StringRef paragraph : llvm::split(usage.rtrim(), "\n\n")) {
    if (paragraph.consume_front("Usage: "))
      os << "\\fB" << escapeForRoff(paragraph) << "\\fR\n";
    else if (paragraph.starts_with(" "))
      os << ".PP\n.EX\n" << escapeForRoff(paragraph) << "\n.EE\n";
    else
      os << ".PP\n" << escapeForRoff(paragraph) << '\n';
  }
}

static void printManualPage(StringRef version, raw_ostream &os) {
  os << R"(.TH KILN 1 "" "kiln )" << version << R"(" "User Commands"
.nr HY 0
.nh
.ad l
.SH NAME
kiln \- compile a tensor graph ahead of time, for a C program to call
.SH SYNOPSIS
\fBkiln\fR \fICOMMAND\fR [\fIMODEL\fR] [\fIflags\fR]
.SH DESCRIPTION
An ONNX or TensorFlow model goes in, and an object file and a C header come out,
which link with a small runtime.
The object can also compute gradients, and train.
A value follows its flag after a space or an equals sign.
The commands are:
)";
  for (const CommandInfo &command : listCommands())
    os << ".TP 12\n.B " << command.name << '\n'
       << escapeForRoff(command.summary) << ".\n";
  os << ".SH OPTIONS\n";
  printRoffFlags(Command::None, os);
  for (const CommandInfo &command : listCommands()) {
    os << ".SH \"KILN " << command.name.upper() << "\"\n";
    printRoffUsage(command.usage, os);
    printRoffFlags(command.command, os);
  }
  os << R"(.SH ENVIRONMENT
.TP
.B KILN_THREADS
How many threads work on a call, in kiln and in programs that link its runtime.
.TP
.B KILN_WEIGHTS_PATH
Folders, separated by colons, in which to look first for a model's weights file.
.TP
.B KILN_MPI_PLUGIN
The plugin that kiln train \-\-distributed opens, in place of the one beside kiln.
.TP
.B TMPDIR
Where kiln keeps temporary files. It must allow code to be loaded from them.
.SH "EXIT STATUS"
0 on success, and 1 after an error, which leaves no partial output file.
.SH "SEE ALSO"
The tutorial and the full manual, in
.I share/doc/kiln
under the folder that
.B kiln config \-\-prefix
prints.
)";
}

//===----------------------------------------------------------------------===//
// Completions
//===----------------------------------------------------------------------===//

/// "cpu cuda" for the value "cpu|cuda", and "" for any other kind.
static std::string getChoices(const FlagInfo &flag) {
  if (!flag.value.contains('|'))
    return "";
  return llvm::join(llvm::split(flag.value, '|'), " ");
}

static bool takesPath(const FlagInfo &flag) {
  return llvm::any_of(
      ArrayRef<StringRef>{"FILE", "F.", "DIR", "PREFIX"},
      [&](StringRef word) { return flag.value.contains(word); });
}

/// A case that sets `flags`, and says what the value of the flag `last` can be.
static void printBashCase(StringRef pattern, Command command, raw_ostream &os) {
  SmallVector<FlagInfo, 0> flags = listFlags(command);
  os << "  " << pattern << ")\n    flags='"
     << llvm::join(llvm::map_to_vector(
                       flags, [](FlagInfo &flag) { return flag.spelling; }),
                   " ")
     << "'\n    case $last in\n";
  for (const FlagInfo &flag : flags)
    if (takesPath(flag))
      os << "    " << flag.spelling << ") return ;;\n";
    else if (!flag.value.empty())
      os << "    " << flag.spelling << ") choices='" << getChoices(flag)
         << " ' ;;\n";
  os << "    esac\n    ;;\n";
}

static void printBashCompletion(raw_ostream &os) {
  os << "# Written by `kiln --generate bash`. With no reply, bash completes "
        "files.\n_kiln() {\n  local commands='";
  for (const CommandInfo &command : listCommands())
    os << command.name << ' ';
  os << R"(help' command= flags choices= i
  local word=${COMP_WORDS[COMP_CWORD]} last=${COMP_WORDS[COMP_CWORD - 1]}
  COMPREPLY=()
  # Bash makes three words of --flag=value.
  if [[ $word == = ]]; then
    word=
  elif [[ $last == = ]]; then
    last=${COMP_WORDS[COMP_CWORD - 2]}
  fi
  for ((i = COMP_CWORD - 1; i > 0; --i)); do
    [[ ${COMP_WORDS[i]} == -* || ${COMP_WORDS[i]} == help ]] ||
      command=${COMP_WORDS[i]}
  done
  case $command in
)";
  for (const CommandInfo &command : listCommands())
    printBashCase(command.name, command.command, os);
  printBashCase("*", Command::None, os);
  os << R"sh(  esac
  if [[ -z $choices && $word == -* ]]; then
    choices=$flags
  elif [[ -z $choices && -z $command ]]; then
    choices=$commands
  fi
  if [[ -n $choices ]]; then
    compopt +o default 2>/dev/null
    mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
  fi
}
complete -o default -F _kiln kiln
)sh";
}

/// For a description in a specification that is itself in single quotes.
static std::string escapeForZsh(StringRef text) {
  std::string result;
  for (char c : text) {
    if (StringRef("\\[]:").contains(c))
      result += '\\';
    result += c == '\'' ? "'\\''" : std::string(1, c);
  }
  return result;
}

static void printZshFlags(Command command, raw_ostream &os) {
  for (const FlagInfo &flag : listFlags(command)) {
    // The first sentence is as much as fits a menu.
    StringRef help = flag.help.split(". ").first.rtrim('.');
    os << " \\\n    '" << (flag.repeats ? "*" : "") << flag.spelling
       << (flag.value.empty() ? "" : "=") << '[' << escapeForZsh(help) << ']';
    if (!flag.value.empty())
      os << ':' << escapeForZsh(flag.value) << ':';
    if (takesPath(flag))
      os << (flag.value.contains('=') ? "{compset -P \"*=\"; _files}"
                                      : "_files");
    else if (std::string choices = getChoices(flag); !choices.empty())
      os << '(' << choices << ')';
    else if (!flag.value.empty())
      os << ' ';
    os << '\'';
  }
  os << '\n';
}

static void printZshCompletion(raw_ostream &os) {
  os << "#compdef kiln\n# Written by `kiln --generate zsh`.\n"
        "local state line context state_descr\n"
        "local -A opt_args\nlocal -a kiln_commands=(\n";
  for (const CommandInfo &command : listCommands())
    os << "  '" << command.name << ':' << escapeForZsh(command.summary)
       << "'\n";
  os << ")\n_arguments '1: :{_describe command kiln_commands}' '*:: :->rest'";
  printZshFlags(Command::None, os);
  os << "[[ $state == rest ]] || return 0\ncase $words[1] in\n";
  for (const CommandInfo &command : listCommands()) {
    os << command.name << ")\n  _arguments '*:file:_files'";
    printZshFlags(command.command, os);
    os << "  ;;\n";
  }
  os << "esac\n";
}

Error kiln::printManual(StringRef format, StringRef version, raw_ostream &os) {
  if (format == "man")
    printManualPage(version, os);
  else if (format == "bash")
    printBashCompletion(os);
  else if (format == "zsh")
    printZshCompletion(os);
  else
    return badValue(Flag::Generate, format, "choose man, bash or zsh");
  return Error::success();
}

//===----------------------------------------------------------------------===//
// The help
//===----------------------------------------------------------------------===//

static void printRow(StringRef term, StringRef text, raw_ostream &os) {
  constexpr size_t kTermWidth = 24, kTextWidth = 53;
  os << "  " << llvm::left_justify(term, kTermWidth);
  size_t used = 0;
  for (StringRef word : llvm::split(text, ' ')) {
    if (used + word.size() > kTextWidth) {
      (os << '\n').indent(kTermWidth + 2);
      used = 0;
    }
    os << ' ' << word;
    used += word.size() + 1;
  }
  os << '\n';
}

void kiln::printHelp(Command command, raw_ostream &os) {
  if (command == Command::None) {
    os << "kiln compiles a tensor graph ahead of time, for a C program to "
          "call.\n\nUsage: kiln COMMAND [MODEL] [flags]\n\nCommands:\n";
    for (const CommandInfo &info : listCommands())
      printRow(info.name, info.summary, os);
    os << "\n`kiln COMMAND --help` has each one's flags, and examples.\n";
  } else {
    os << getInfo(command).usage;
  }
  os << "\nFlags:\n";
  for (const FlagInfo &info : listFlags(command))
    printRow((info.spelling + " " + info.value).str(), info.describe(), os);
}
