// A clang-tidy plugin. clang-tidy 14 runs every check over the system headers and then discards
// what it finds there, which takes most of its time. This keeps the checks to the project's code.

#include <clang/AST/ASTConsumer.h>
#include <clang/AST/ASTContext.h>
#include <clang/AST/DeclCXX.h>
#include <clang/Basic/SourceManager.h>
#include <clang/Frontend/FrontendPluginRegistry.h>

#include <memory>
#include <set>
#include <string>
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

class NarrowTraversal : public clang::ASTConsumer {
 public:
  void HandleTranslationUnit(clang::ASTContext& context) override {
    std::vector<clang::Decl*> ours;
    // A precompiled header holds only system headers, so it need not even be read.
    for (clang::Decl* declaration : context.getTranslationUnitDecl()->noload_decls()) {
      const clang::SourceLocation location = declaration->getLocation();
      if (location.isValid() && !context.getSourceManager().isInSystemHeader(location)) {
        ours.push_back(declaration);
      }
    }
    if (!misdeclaresSystemClass(ours, context)) {
      context.setTraversalScope(ours);
    }
  }
};

// As a check it would come too late for those that walk the whole tree by themselves.
class SkipSystemHeaders : public clang::PluginASTAction {
 public:
  ActionType getActionType() override { return AddBeforeMainAction; }

  bool ParseArgs(const clang::CompilerInstance&, const std::vector<std::string>&) override {
    return true;
  }

  std::unique_ptr<clang::ASTConsumer> CreateASTConsumer(clang::CompilerInstance&,
                                                        llvm::StringRef) override {
    return std::make_unique<NarrowTraversal>();
  }
};

const clang::FrontendPluginRegistry::Add<SkipSystemHeaders> registration("skip-system-headers", "");

}  // namespace
