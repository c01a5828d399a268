import { execFile } from "node:child_process";
import { promisify } from "node:util";
import * as vscode from "vscode";
import { DidChangeConfigurationNotification, LanguageClient } from "vscode-languageclient/node";

// By name and not by language, since VS Code has no language for HIP or Cython.
const SOURCES =
  "**/*.{c,C,cc,cpp,cxx,c++,h,H,hh,hpp,hxx,h++,inl,ipp,tpp,tcc,icc,txx,cppm,ixx,cu,cuh,hip,mu,muh,maca,py,pyw,pyx,pxd,pxi,rs}";

let client: LanguageClient | undefined;

export async function activate(context: vscode.ExtensionContext): Promise<void> {
  const outputChannel = vscode.window.createOutputChannel("gpulint", { log: true });
  // Restarts queue, so that two in quick succession leave one server.
  let last = Promise.resolve();
  const restart = () => {
    const next = () => deactivate().then(() => start(outputChannel));
    return (last = last.then(next, next));
  };
  context.subscriptions.push(
    outputChannel,
    vscode.commands.registerCommand("gpulint.restart", restart),
    vscode.workspace.onDidChangeConfiguration(async (change) => {
      if (change.affectsConfiguration("gpulint.path")) {
        await restart();
      } else if (change.affectsConfiguration("gpulint")) {
        await client?.sendNotification(DidChangeConfigurationNotification.type, { settings: settings() });
      }
    }),
  );
  await restart();
}

export async function deactivate(): Promise<void> {
  const running = client;
  client = undefined;
  await running?.dispose();
}

function settings(): vscode.WorkspaceConfiguration {
  return vscode.workspace.getConfiguration("gpulint");
}

async function start(outputChannel: vscode.LogOutputChannel): Promise<void> {
  const command = settings().get<string>("path") || "gpulint";
  try {
    await promisify(execFile)(command, ["--version"]);
  } catch {
    void offerSettings(command);
    return;
  }
  client = new LanguageClient(
    "gpulint",
    { command, args: ["lsp"] },
    {
      documentSelector: [
        { scheme: "file", pattern: SOURCES },
        { notebook: "jupyter-notebook", language: "python" },
      ],
      initializationOptions: settings,
      outputChannel,
    },
  );
  await client.start();
}

async function offerSettings(command: string): Promise<void> {
  const message = `Cannot run "${command}". Install gpulint, or set gpulint.path to where it is.`;
  if (await vscode.window.showErrorMessage(message, "Open Settings")) {
    await vscode.commands.executeCommand("workbench.action.openSettings", "gpulint.path");
  }
}
