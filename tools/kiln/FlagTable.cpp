//===- FlagTable.cpp - What the parser knows of commands and flags --------===//

#include "FlagTable.h"

using namespace kiln;

static constexpr CommandInfo kCommands[] = {
    {Command::Compile, "compile",
     "Write an object file or shared library, and its C header",
     R"(Usage: kiln compile MODEL -o FILE [flags]

Compiles MODEL, and writes a C header beside the result. MODEL is an .onnx file,
a TensorFlow graph (.pb, .pbtxt, .meta) or SavedModel, or kiln IR (.mlir). Open
dimensions become arguments unless --dim fixes them.

  kiln compile net.onnx -o net.o        # also writes net.h
  cc host.c net.o $(kiln config)

  kiln compile net.onnx -o net.so --dim batch=1   # includes the runtime
  kiln compile net.onnx --emit optimized          # shows what was fused
  kiln compile graph.pb -o g.o --init init --entry train --run train \
      --entry predict --output y
)"},
    {Command::Run, "run", "Run a model on inputs from NumPy files",
     R"(Usage: kiln run MODEL --input NAME=F.npy ... [--output NAME=F.npy ...] [flags]

Compiles MODEL for the inputs given, and runs it. MODEL is what `kiln compile`
takes, or an .so that it wrote. Without --output, every output is printed.

  kiln run net.onnx --input image=cat.npy --output logits=logits.npy
  kiln run net.so --inputs batch.npz
)"},
    {Command::Train, "train", "Train a model's weights on data from files",
     R"(Usage: kiln train MODEL --data NAME=FILE --labels FILE --loss LOSS -o FILE [flags]

Compiles a training step for MODEL, which is what `kiln compile` takes, and runs
it over the data. A data file is .npy, .npz or IDX, and has a row for each
example. FILE.npz:KEY is one array of an archive.

  kiln train net.onnx --data image=x.npy --labels y.npy --loss cross-entropy \
      --epochs 5 -o net.safetensors --checkpoint net.ckpt --resume
  kiln compile net.onnx --weights net.safetensors -o net.o
)"},
    {Command::Bench, "bench", "Time a model",
     R"(Usage: kiln bench MODEL [flags]

Compiles MODEL as `kiln run` does, or loads an .so, and times calls after a
warm-up. If no inputs are given they are made up, and then --dim must give each
open dimension a size.

  kiln bench net.onnx --dim batch=1 --threads 2
  kiln bench net.onnx --dim batch=1 --profile --trace net.json
  kiln bench net.so --inputs batch.npz
)"},
    {Command::Show, "show", "Describe a model, or draw it",
     R"(Usage: kiln show MODEL [-o FILE] [--logdir DIR] [flags]

Prints the inputs, outputs, signatures, variables, ops, parameters, FLOPs and
workspace of MODEL, and all in it that kiln does not support. MODEL and the flags
that shape it are as for `kiln compile`. It may also be an .so.

  kiln show net.onnx --dim batch=1
  kiln show net.onnx -o net.svg --scope layer1 --stage optimized
  kiln show net.onnx -o net.svg --dim batch=1 --profile
  kiln show net.onnx --logdir logs && tensorboard --logdir logs
)"},
    {Command::Ops, "ops", "List the ONNX or TensorFlow ops that kiln imports",
     "Usage: kiln ops [--tensorflow]\n\nLists the ops that kiln imports, in "
     "Markdown.\n"},
    {Command::Config, "config", "Print the flags that link a compiled model",
     R"(Usage: kiln config [flags]

Prints what a C or C++ compiler needs to find this kiln's headers and runtime.

  cc host.c net.o $(kiln config)
  cc -c host.c $(kiln config --cflags)
)"},
    {Command::TFCompile, "tfcompile",
     "Write an object file and a C++ class, as tfcompile does",
     R"(Usage: kiln tfcompile --graph=FILE --config=FILE --cpp_class=NAME [flags]

Takes the flags of TensorFlow's tfcompile, and writes a class with the same
accessors and Run().

  kiln tfcompile --graph=matmul.pb --config=matmul.config.pbtxt \
      --cpp_class=foo::MatMul --out_header=matmul.h --out_function_object=matmul.o
  c++ host.cpp matmul.o $(kiln config)
)"}};

static constexpr unsigned bit(Command command) {
  return 1U << static_cast<unsigned>(command);
}
static constexpr unsigned kCompile = bit(Command::Compile),
                          kRun = bit(Command::Run),
                          kBench = bit(Command::Bench), kCalls = kRun | kBench,
                          kTrain = bit(Command::Train),
                          kTFCompile = bit(Command::TFCompile),
                          kShow = bit(Command::Show),
                          kEntries = kCompile | kShow,
                          kModels = kEntries | kCalls | kTrain, kAll = ~0U;
/// The commands that can add a training step.
static constexpr unsigned kTraining = kModels;

/// In the order of the help. A flag has a row for each meaning.
static constexpr FlagInfo kFlags[] = {
    {Flag::OutputFile, kCompile, "-o", "FILE",
     "Write an object (.o) or a shared library (.so). With --emit, write the "
     "text here instead of to standard output."},
    {Flag::Name, kCompile, "--name", "NAME",
     "Prefix of the C symbols: NAME_model and NAME_run. Default: the stem of "
     "FILE."},
    {Flag::Emit, kCompile, "--emit", "STAGE",
     "Write a stage as text: graph, optimized, schedule, linalg, llvm, asm or "
     "ptx. "
     "Only graph can be read back as a MODEL; -o g.mlir puts its weights in "
     "g.safetensors."},
    {Flag::Depfile, kCompile, "--depfile", "FILE",
     "Write a rule for Make or Ninja that lists the files that were read."},
    {Flag::OutputFile, kShow, "-o", "FILE",
     "Draw the graph: .svg, .png or .pdf, which need Graphviz, or .dot."},
    {Flag::LogDir, kShow, "--logdir", "DIR",
     "Write the graph for TensorBoard."},
    {Flag::Stage, kShow, "--stage", "STAGE",
     "The graph to draw or write: imported (the default), differentiated, "
     "optimized or scheduled."},
    {Flag::Depth, kShow, "--depth", "N",
     "Draw N levels of name scopes, or all. Default: as many as stay "
     "readable."},
    {Flag::Scope, kShow, "--scope", "SCOPE",
     "Draw only this name scope, and what touches it."},
    {Flag::Profile, kShow, "--profile", "",
     "Time the kernels now, and colour the drawing by that."},
    {Flag::Inputs, kShow, "--inputs", "F.npz",
     "The inputs for --profile. By default they are made up."},
    {Flag::FromTrace, kShow, "--from-trace", "F.json",
     "Colour the drawing by the file of kiln bench --trace."},
    {Flag::Input, kEntries, "--input", "NAME",
     "Make this tensor of the graph the next input argument.", true},
    {Flag::Input, kCalls, "--input", "NAME=F.npy",
     "Feed an input, or any other tensor of the graph.", true},
    {Flag::Inputs, kCalls, "--inputs", "F.npz",
     "Feed each array of an archive to the input of its name."},
    {Flag::Output, kEntries | kBench, "--output", "NAME",
     "Compute this tensor of the graph instead of the model's outputs.", true},
    {Flag::Output, kRun, "--output", "NAME[=F.npy]",
     "Save an output, or any other tensor of the graph. With no file, print "
     "it.",
     true},
    {Flag::OutputFile, kTrain, "-o", "FILE",
     "Write the weights as safetensors, or with FILE.onnx a copy of the model "
     "that has them."},
    {Flag::Data, kTrain, "--data", "[NAME=]FILE",
     "The rows of an input. An archive may hold several, under their names.",
     true},
    {Flag::Labels, kTrain, "--labels", "FILE",
     "The classes or targets of a built-in loss."},
    {Flag::ValData, kTrain, "--val-data", "[NAME=]FILE",
     "Held-out rows, which are scored after each epoch.", true},
    {Flag::ValLabels, kTrain, "--val-labels", "FILE", "Their labels."},
    {Flag::ValData, kTrain, "--test-data", "[NAME=]FILE",
     "The same as --val-data.", true},
    {Flag::ValLabels, kTrain, "--test-labels", "FILE",
     "The same as --val-labels."},
    {Flag::PixelMax, kTrain, "--pixel-max", "N",
     "What bytes are divided by, for a floating-point input. Default: 255."},
    {Flag::Batch, kTrain, "--batch", "N",
     "Rows in a step. Default: the model's if it is fixed, or else 32."},
    {Flag::Epochs, kTrain, "--epochs", "N",
     "Passes over the data. Default: 1."},
    {Flag::NoShuffle, kTrain, "--no-shuffle", "",
     "Take the rows in order. By default --seed shuffles each epoch."},
    {Flag::LogEvery, kTrain, "--log-every", "N",
     "Print the loss of every Nth step."},
    {Flag::LogDir, kTrain, "--logdir", "DIR",
     "Write the graph, curves and histograms for TensorBoard."},
    {Flag::HistogramEvery, kTrain, "--histogram-every", "N",
     "Steps between histograms. Default: a 30th of all, and at least 20."},
    {Flag::Checkpoint, kTrain, "--checkpoint", "FILE",
     "Save all state after each epoch, every five minutes and on Ctrl-C."},
    {Flag::CheckpointEvery, kTrain, "--checkpoint-every", "N",
     "Also save after every Nth step."},
    {Flag::Resume, kTrain, "--resume", "",
     "Go on from the checkpoint, if there is one."},
    {Flag::Dim, kModels, "--dim", "NAME=SIZE",
     "Fix an open dimension. One without a name is called INPUT.AXIS, and "
     "--dim x.0=batch names it.",
     true},
    {Flag::MaxDim, kModels, "--max-dim", "NAME=SIZE",
     "Bound an open dimension.", true},
    {Flag::Shape, kModels, "--shape", "NAME=SIZES",
     "Give the shape of an input that declares none: x=batch,3.", true},
    {Flag::Const, kModels, "--const", "NAME=F.npy",
     "Fix the value of an input, which stops being one.", true},
    {Flag::Weights, kModels, "--weights", "F.safetensors",
     "Replace weights, under the model's own names and layouts."},
    {Flag::ExternalWeights, kCompile | kTFCompile, "--external-weights", "",
     "Put the weights beside the code, in a file with .weights added to its "
     "name. Those beyond 2000 MiB go there anyway."},
    {Flag::ExternalWeights, kCalls | kTrain, "--external-weights", "",
     "Map the weights from a temporary file, as those beyond 2000 MiB are."},
    {Flag::Ops, kModels, "--ops", "F.mlir",
     "Define ops that kiln does not have, in kiln IR or as C functions.", true},
    {Flag::Link, kModels, "--link", "FILE",
     "An object (.o), archive (.a) or library (.so) that has those C "
     "functions.",
     true},
    {Flag::Entry, kEntries, "--entry", "E",
     "Start the entry NAME_E, which owns the --signature, --input, --output, "
     "--run, --grad and --wrt after it.",
     true},
    {Flag::Entry, kCalls, "--entry", "E",
     "The entry to call. Default: run, or with --loss train_step."},
    {Flag::Signature, kEntries, "--signature", "KEY",
     "The function of a SavedModel. Default: serving_default.", true},
    {Flag::Signature, kCalls | kTrain, "--signature", "KEY",
     "The function of a SavedModel. Default: serving_default."},
    {Flag::Run, kModels, "--run", "NODE",
     "Run this node of a TensorFlow graph in each call, for its effects.",
     true},
    {Flag::Init, kModels, "--init", "NODE",
     "The node of a TensorFlow graph that gives variables their first values.",
     true},
    {Flag::Restore, kModels, "--restore", "PREFIX",
     "Load variables from a TensorFlow checkpoint, or the newest in a folder."},
    {Flag::NoAsserts, kModels, "--no-asserts", "",
     "Drop a TensorFlow model's assertions and numeric checks."},
    {Flag::StrictPlacement, kModels, "--strict-placement", "",
     "Fail if a node cannot run on the device that the model asks for."},
    {Flag::Grad, kEntries | kCalls, "--grad", "TENSOR",
     "Add outputs grad.A, grad.B: the gradient of the sum of TENSOR.", true},
    {Flag::Wrt, kEntries | kCalls, "--wrt", "A,B",
     "The inputs or weights that --grad is by.", true},
    {Flag::Mutable, kEntries | kCalls, "--mutable", "PATTERN",
     "Make these weights variables, which a program can write.", true},
    {Flag::Seed, kTraining, "--seed", "N",
     "Where random numbers start. Default: 0."},
    {Flag::Inference, kTraining, "--inference", "",
     "Run dropout and batch norm in inference mode, whatever the model says."},
    {Flag::Recompute, kTraining, "--recompute", "",
     "Save memory by computing activations again for gradients."},
    {Flag::Loss, kTrain, "--loss", "LOSS",
     "cross-entropy or mse, which take --labels, or a tensor to sum."},
    {Flag::Loss, kTraining & ~kTrain, "--loss", "LOSS",
     "Add the entry train_step. LOSS is cross-entropy or mse, which take the "
     "input 'labels', or a tensor to sum."},
    {Flag::LossOn, kTraining, "--loss-on", "TENSOR",
     "What a built-in loss is on. Default: the only output."},
    {Flag::Optimizer, kTraining, "--optimizer", "NAME",
     "adam (the default), adamw, sgd or momentum."},
    {Flag::LearningRate, kTraining, "--lr", "X",
     "The learning rate. Default: 0.001."},
    {Flag::WeightDecay, kTraining, "--weight-decay", "X",
     "Default: 0.01 for adamw, and else 0."},
    {Flag::ClipNorm, kTraining, "--clip-norm", "X",
     "Scale the gradients down to this norm, taken over all of them."},
    {Flag::Betas, kTraining, "--betas", "X,Y",
     "For adam and adamw. Default: 0.9,0.999."},
    {Flag::Epsilon, kTraining, "--epsilon", "X",
     "For adam and adamw. Default: 1e-8."},
    {Flag::Momentum, kTraining, "--momentum", "X",
     "For momentum and sgd. Default: 0.9 and 0."},
    {Flag::Trainable, kTraining, "--trainable", "PATTERN",
     "Train only these weights, as in 'head.*'.", true},
    {Flag::Freeze, kTraining, "--freeze", "PATTERN",
     "Do not train these weights.", true},
    {Flag::Distributed, kTrain, "--distributed", "",
     "Under mpirun or srun, share the rows of each batch among the ranks."},
    {Flag::Distributed, kEntries, "--distributed", "",
     "Let train_step share its batch with other ranks: see kiln_mpi_attach."},
    {Flag::KeepDims, kRun, "--keep-dims", "",
     "Leave dimensions open, as compile does, instead of fixing them from the "
     "inputs."},
    {Flag::KeepDims, kBench, "--keep-dims", "",
     "Time the code for open dimensions. --dim then only sizes the made-up "
     "inputs."},
    {Flag::Interpret, kRun, "--interpret", "",
     "Evaluate op by op in the slow reference interpreter."},
    {Flag::Verify, kRun, "--verify", "",
     "Compare compiled code with the interpreter, and name the first node that "
     "differs."},
    {Flag::CheckNumerics, kCompile | kCalls | kTrain, "--check-numerics", "",
     "Fail a call at the first NaN or infinity, and name its node."},
    {Flag::Steps, kRun, "--steps", "N",
     "Call N times on one instance, and keep the last outputs."},
    {Flag::Steps, kBench, "--steps", "N",
     "Time N calls. Default: as many as take about a second."},
    {Flag::Profile, kCompile, "--profile", "",
     "Let a program, or kiln bench, time each kernel: see kiln_profile_start."},
    {Flag::Profile, kBench, "--profile", "",
     "List each kernel's nodes, time, GFLOP/s and GB/s, against this machine's "
     "peaks."},
    {Flag::Trace, kBench, "--trace", "F.json",
     "Write a timeline of the kernels, for Perfetto."},
    {Flag::Threads, kCalls | kTrain | kShow, "--threads", "N",
     "Default: KILN_THREADS, or else the CPUs that this process may use."},
    {Flag::Name, kCalls | kShow, "--name", "NAME",
     "Choose the model, in an .so that holds several."},
    {Flag::CPU, kModels, "--cpu", "NAME",
     "The CPU to compile for, such as x86-64-v3 (AVX2) or neoverse-n1. A "
     "list with commas gives code for each, of which an instance picks the "
     "best. "
     "Default: this machine's."},
    {Flag::Triple, kModels, "--triple", "TRIPLE",
     "x86_64-linux-gnu or aarch64-linux-gnu, or either with musl or android in "
     "place of gnu. Default: this machine's."},
    {Flag::Target, kModels, "--target", "cpu|cuda",
     "The kind of device. Default: cpu."},
    {Flag::GPU, kModels, "--gpu", "CHIP",
     "The oldest GPU to run on. Default: sm_80."},
    {Flag::Place, kModels, "--place", "PATTERN=DEVICE",
     "Put the nodes and variables that match on cpu, gpu or gpu:N.", true},
    {Flag::Emulate, kModels, "--emulate", "",
     "Run the GPU kernels on the host, slowly and with checks."},
    {Flag::NoWinograd, kModels, "--no-winograd", "",
     "Compute 3x3 convolutions directly: slower, and a little more accurate."},
    {Flag::Precision, kModels, "--precision", "TYPE",
     "What the operands of matmuls and convolutions are rounded to: bf16, f16, "
     "int8, or on a GPU tf32. f32, the default, keeps the model's own types."},
    {Flag::Calibrate, kModels, "--calibrate", "F.npz",
     "Typical inputs, from which int8 takes its ranges: an array for each "
     "input, with a row for each sample."},
    {Flag::QuantizeWeights, kEntries | kCalls, "--quantize-weights", "8|4",
     "Store the weights of matmuls in this many bits, and still compute in "
     "floats."},
    {Flag::KeepF32, kModels, "--keep-f32", "PATTERN",
     "Do not lower the precision of the layers that match.", true},
    {Flag::TensorFlow, bit(Command::Ops), "--tensorflow", "",
     "List TensorFlow's ops instead of ONNX's."},
    {Flag::CompilerFlags, bit(Command::Config), "--cflags", "",
     "Only the flags for compiling."},
    {Flag::LinkerFlags, bit(Command::Config), "--libs", "",
     "Only the flags for linking."},
    {Flag::Prefix, bit(Command::Config), "--prefix", "",
     "Print the folder that holds kiln's bin, include and lib instead."},
    {Flag::Graph, kTFCompile, "--graph", "FILE", "The GraphDef."},
    {Flag::Config, kTFCompile, "--config", "FILE",
     "The tf2xla.Config, which lists feeds, fetches and variables."},
    {Flag::CppClass, kTFCompile, "--cpp_class", "NAME",
     "The class, with any namespaces: foo::bar::MatMul."},
    {Flag::OutHeader, kTFCompile, "--out_header", "FILE", "Default: out.h."},
    {Flag::OutObject, kTFCompile, "--out_function_object", "FILE",
     "Default: out_model.o."},
    {Flag::OutMetadata, kTFCompile, "--out_metadata_object", "FILE",
     "Write an empty object, for a build that links one."},
    {Flag::Name, kTFCompile, "--entry_point", "NAME",
     "Prefix of the C symbols. Default: made from the class."},
    {Flag::Triple, kTFCompile, "--target_triple", "TRIPLE",
     "Default: this machine's."},
    {Flag::CPU, kTFCompile, "--target_cpu", "NAME",
     "Such as x86-64-v3, which also decides the features. Default: this "
     "machine's."},
    {Flag::DumpFetchNodes, kTFCompile, "--dump_fetch_nodes", "",
     "Only print the nodes that the config fetches."},
    {Flag::Ignored, kTFCompile, "--gen_name_to_index", "",
     "Has no effect: names can always be looked up."},
    {Flag::NoAsserts, kTFCompile, "--no-asserts", "",
     "Drop assertions and numeric checks, as tfcompile does."},
    {Flag::Help, kAll, "--help", "", "Print this help.", true},
    {Flag::Generate, bit(Command::None), "--generate", "man|bash|zsh",
     "Print the manual page, or a shell's completions."},
    {Flag::Version, bit(Command::None), "--version", "", "Print the version."}};

StringRef kiln::getSpelling(Flag flag) {
  return llvm::find_if(kFlags,
                       [&](const FlagInfo &info) { return info.flag == flag; })
      ->spelling;
}

const CommandInfo &kiln::getInfo(Command command) {
  return *llvm::find_if(kCommands, [&](const CommandInfo &info) {
    return info.command == command;
  });
}

bool kiln::takesModel(Command command) { return bit(command) & kModels; }

ArrayRef<CommandInfo> kiln::listCommands() { return kCommands; }

SmallVector<FlagInfo, 0> kiln::listFlags(Command command) {
  return llvm::to_vector<0>(
      llvm::make_filter_range(kFlags, [command](const FlagInfo &info) {
        return info.commands & bit(command);
      }));
}
