// A clang-tidy plugin. clang-tidy 14 runs every check over the system headers and then discards
// what it finds there, which takes most of its time. This keeps the checks to the project's code.

#include <clang-tidy/ClangTidyCheck.h>
#include <clang-tidy/ClangTidyModule.h>
#include <clang-tidy/ClangTidyModuleRegistry.h>

#include <set>
#include <vector>

namespace {

template <typename Declarations, typename Visit>
void forEachClass(const Declarations& declarations, const Visit& visit) {
  for (const clang::Decl* declaration : declarations) {
    if (const auto* record = llvm::dyn_cast<clang::CXXRecordDecl>(declaration)) {
      visit(*record);
    } else if (llvm::isa<clang::NamespaceDecl, clang::LinkageSpecDecl>(declaration)) {
      forEachClass(llvm::cast<clang::DeclContext>(declaration)->decls(), visit);
    }
  }
}

// bugprone-forward-declaration-namespace must see a system class whose name is declared here in
// vain, since that is the mistake it looks for.
bool misdeclaresSystemClass(const std::vector<clang::Decl*>& ours, clang::ASTContext& context) {
  std::set<clang::DeclarationName> unused;
  forEachClass(ours, [&](const clang::CXXRecordDecl& record) {
    if (!record.hasDefinition() && !record.isReferenced()) {
      unused.insert(record.getDeclName());
    }
  });
  bool found = false;
  if (!unused.empty()) {
    forEachClass(context.getTranslationUnitDecl()->decls(), [&](const clang::CXXRecordDecl& other) {
      found |= unused.count(other.getDeclName()) != 0 &&
               context.getSourceManager().isInSystemHeader(other.getLocation());
    });
  }
  return found;
}

class SkipSystemHeaders : public clang::tidy::ClangTidyCheck {
 public:
  using ClangTidyCheck::ClangTidyCheck;

  // The root is matched before anything under it is visited.
  void registerMatchers(clang::ast_matchers::MatchFinder* finder) override {
    finder->addMatcher(clang::ast_matchers::translationUnitDecl(), this);
  }

  void check(const clang::ast_matchers::MatchFinder::MatchResult& result) override {
    std::vector<clang::Decl*> ours;
    // A precompiled header holds only system headers, so it need not even be read.
    for (clang::Decl* declaration : result.Context->getTranslationUnitDecl()->noload_decls()) {
      const clang::SourceLocation location = declaration->getLocation();
      if (location.isValid() && !result.SourceManager->isInSystemHeader(location)) {
        ours.push_back(declaration);
      }
    }
    if (!misdeclaresSystemClass(ours, *result.Context)) {
      result.Context->setTraversalScope(ours);
    }
  }
};

class Module : public clang::tidy::ClangTidyModule {
 public:
  void addCheckFactories(clang::tidy::ClangTidyCheckFactories& factories) override {
    factories.registerCheck<SkipSystemHeaders>("regloo-skip-system-headers");
  }
};

const clang::tidy::ClangTidyModuleRegistry::Add<Module> registration("regloo", "For regloo's lint");

}  // namespace
