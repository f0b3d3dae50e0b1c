// The compiler's client, against the real worker and against scripts that misbehave in its place.

#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/socket.h>

#include <csignal>

#include "codegen/protocol.hpp"
#include "compiler_fixture.hpp"
#include "support/file.hpp"

namespace hotfuse::runtime {
namespace {

using codegen::Message;
using harness::in_child;
using harness::kQuietSuccess;
using testing::AllOf;
using testing::HasSubstr;
using testing::SizeIs;
using testing::StartsWith;

codegen::Request request(std::int64_t number, int padding = 0,
                         codegen::Output output = codegen::Output::Code) {
  const codegen::Target& target = codegen::host_target();
  return codegen::make_request(filler(number, padding), target, target.arithmetic, output);
}

bool compiles_rightly(std::int64_t number) {
  return run_filler(LoadedKernel(compile(request(number)))) == number;
}

std::ptrdiff_t open_files(const std::string& process) {
  return std::distance(std::filesystem::directory_iterator("/proc/" + process + "/fd"), {});
}

class Compiler : public CompilerFixture {
 protected:
  /// Makes the worker a script that accepts a request as `build` would, and then runs `commands`.
  void use_script_that_accepts(std::string_view build, const std::string& commands) {
    std::array<int, 2> ends{};
    ASSERT_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()), 0);
    const FileDescriptor reader(ends[0]);
    codegen::send_frame(FileDescriptor(ends[1]).get(), Message::Accepted, build,
                        codegen::Deadline::after(1000));
    std::string frame(1000, '\0');
    frame.resize(read_all(reader.get(), frame).value_or(0));
    std::ofstream(folder_ / "accepted") << frame;
    use_script(R"(cat "$TEST_FOLDER/accepted" >&0; )" + commands);
  }
};

TEST_F(Compiler, IsFoundBesideTheProgram) {
  unsetenv("HOTFUSE_COMPILER");
  EXPECT_TRUE(compiles_rightly(7));
  EXPECT_EQ(compiler_version(), codegen::build_id());
}

TEST_F(Compiler, OneWorkerServesRequestAfterRequest) {
  for (const int number : {1, 2, 3}) EXPECT_TRUE(compiles_rightly(number));
  EXPECT_THAT(workers(), SizeIs(1));
}

TEST_F(Compiler, GivesTextWhenAskedForIt) {
  EXPECT_THAT(compile(request(424242, 0, codegen::Output::LlvmIr)).bytes,
              AllOf(HasSubstr("define "), HasSubstr("i64 424242")));
  EXPECT_THAT(compile(request(1, 0, codegen::Output::Assembly)).bytes,
              HasSubstr(request(1).name + ":"));
}

TEST_F(Compiler, AMissingWorkerIsAnErrorThatSaysWhereItShouldBe) {
  setenv("HOTFUSE_COMPILER", (folder_ / "absent").c_str(), 1);
  const auto says_where = AllOf(StartsWith("compile: "), HasSubstr(folder_ / "absent is missing"));
  EXPECT_THAT(compile_error([] { compile(request(1)); }), says_where);
  EXPECT_THAT(compile_error([] { compiler_version(); }), says_where);
}

TEST_F(Compiler, AWorkerThatDiesGivesTheSameErrorEachTime) {
  for (const auto& [ending, cause] : {std::pair{"ulimit -c 0; kill -ABRT $$", "aborted"},
                                      {"kill -KILL $$", "was killed"},
                                      {"exit 3", "exited with status 3"}}) {
    for (const bool accepts : {false, true}) {
      accepts ? use_script_that_accepts(codegen::build_id(), ending) : use_script(ending);
      const std::string message = compile_error([] { compile(request(1)); });
      EXPECT_THAT(message,
                  AllOf(StartsWith("compile: kernel " + request(1).name), HasSubstr(cause)));
      EXPECT_EQ(compile_error([] { compile(request(1)); }), message);
    }
  }
  use_real_compiler();
  EXPECT_TRUE(compiles_rightly(1));
}

TEST_F(Compiler, ARequestTooBigForTheSocketRaisesNoSigpipe) {
  use_script("exit 0");
  codegen::Request big = request(1);
  big.kernel.resize(8 << 20);
  EXPECT_THAT(compile_error([&] { compile(big); }), HasSubstr("exited with status 0"));
}

TEST_F(Compiler, AWorkerOfAnotherBuildIsRefused) {
  use_script_that_accepts("LLVM 1.0, build 0", "exec cat");
  EXPECT_THAT(compile_error([] { compile(request(1)); }),
              HasSubstr("another build (LLVM 1.0, build 0)"));
}

TEST_F(Compiler, AProgramThatIsNoWorkerIsRefused) {
  use_script("echo 'usage: something else entirely' >&0; exec cat");
  EXPECT_THAT(compile_error([] { compile(request(1)); }), HasSubstr("does not answer as"));
}

TEST_F(Compiler, AHungWorkerTimesOutAndIsKilled) {
  ASSERT_TRUE(compiles_rightly(1));
  const pid_t worker = workers().at(0);
  kill(worker, SIGSTOP);
  const std::vector<CompileResult> results = compile_all(std::array{request(2)}, 50);
  EXPECT_THAT(std::get<Error>(results[0]).what(), HasSubstr("no answer in 50 ms"));
  EXPECT_TRUE(eventually([&] { return is_reaped(worker); }));
  EXPECT_TRUE(compiles_rightly(2));
}

TEST_F(Compiler, AnIdleWorkerEndsLeavesNoZombieAndIsReplaced) {
  use_script(R"(exec "$REAL_COMPILER" 20)");
  for (const int number : {1, 2}) {
    EXPECT_TRUE(compiles_rightly(number));
    EXPECT_TRUE(eventually([&] { return is_reaped(workers().back()); }));
  }
  EXPECT_THAT(workers(), SizeIs(2));
}

TEST_F(Compiler, AWorkerKilledWhileIdleIsReplaced) {
  ASSERT_TRUE(compiles_rightly(1));
  kill(workers().at(0), SIGKILL);
  EXPECT_TRUE(compiles_rightly(2));
}

TEST_F(Compiler, WorksInAHostThatIgnoresSigchld) {
  const auto saved = std::signal(SIGCHLD, SIG_IGN);
  EXPECT_TRUE(compiles_rightly(1));
  use_script("exit 3");
  EXPECT_THAT(compile_error([] { compile(request(1)); }), HasSubstr("ended without an answer"));
  std::signal(SIGCHLD, saved);
}

TEST_F(Compiler, NoDescriptorLeaksEitherWay) {
  const FileDescriptor inheritable(open("/dev/null", O_RDONLY));
  const std::ptrdiff_t before = open_files("self");
  ASSERT_TRUE(compiles_rightly(1));
  EXPECT_EQ(open_files(std::to_string(workers().at(0))), 3);
  stop_compilers();
  EXPECT_EQ(open_files("self"), before);
}

TEST_F(Compiler, ABadRequestSparesTheRestOfItsBatch) {
  std::array requests = {request(0), request(1), request(2), request(3)};
  requests[1].kernel.resize(3);
  requests[2].target = "z80";
  const std::vector<CompileResult> results = compile_all(requests);
  EXPECT_THAT(std::get<Error>(results[1]).what(), HasSubstr(requests[1].name));
  EXPECT_THAT(std::get<Error>(results[2]).what(), HasSubstr("'z80' is not known"));
  for (const int i : {0, 3}) {
    EXPECT_EQ(run_filler(LoadedKernel(std::get<codegen::Code>(results[i]))), i);
  }
}

TEST_F(Compiler, TrivialWorkStartsOneWorker) {
  compile_all(std::array{request(1), request(2)});
  EXPECT_THAT(workers(), SizeIs(1));
}

TEST_F(Compiler, ABigBatchUsesAsManyWorkersAsThreads) {
  std::vector<codegen::Request> requests;
  for (int i = 0; i < 12; ++i) requests.push_back(request(i, 100 + (37 * i % 100)));
  const std::vector<CompileResult> results = compile_all(requests);
  EXPECT_THAT(workers(), SizeIs(4));
  for (int i = 0; i < 12; ++i) {
    EXPECT_EQ(run_filler(LoadedKernel(std::get<codegen::Code>(results[i]))), i);
  }
}

TEST_F(Compiler, AForkedChildStartsItsOwnWorkerAndHoldsNoOther) {
  const std::ptrdiff_t before = open_files("self");
  ASSERT_TRUE(compiles_rightly(1));
  const auto child = [&] {
    EXPECT_EQ(open_files("self"), before + 1);  // The file that takes its standard error.
    EXPECT_TRUE(compiles_rightly(2));
  };
  EXPECT_EQ(in_child(child), kQuietSuccess);
  EXPECT_TRUE(compiles_rightly(3));
  EXPECT_THAT(workers(), SizeIs(2));
}

TEST_F(Compiler, AWorkerEndsWithItsParent) {
  use_script(R"(exec "$REAL_COMPILER" 600000)");
  ASSERT_EQ(in_child([] { EXPECT_TRUE(compiles_rightly(1)); }), kQuietSuccess);
  // Reaping an orphan is up to init. A process that has ended has no program.
  const std::string program = fmt::format("/proc/{}/exe", workers().at(0));
  EXPECT_TRUE(eventually([&] { return access(program.c_str(), F_OK) != 0; }));
}

TEST_F(Compiler, WorksInAHostWithoutStandardStreams) {
  const auto child = [] {
    for (const int stream : {0, 1, 2}) close(stream);
    EXPECT_TRUE(compiles_rightly(1));
    for (const int stream : {0, 1, 2}) EXPECT_LT(write(stream, "noise", 5), 0);
    EXPECT_TRUE(compiles_rightly(2));
  };
  EXPECT_EQ(in_child(child), kQuietSuccess);
}

}  // namespace
}  // namespace hotfuse::runtime
