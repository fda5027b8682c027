# SPDX-License-Identifier: MIT
"""How each real coding agent is started, and what it leaves in the home of someone who uses it."""
import json

from . import models

KEY = "made-up-key-0123456789-abcdefghijklmnopqrstuvwxyz"
OLD_REFRESH = "made-up-refresh-1"


class ClaudeCode:
    preset, model = "claude-code", models.Anthropic
    key_variables = ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"]
    batch = ["claude", "--dangerously-skip-permissions", "-p", "go"]
    interactive = ["claude", "--dangerously-skip-permissions", "go"]
    settings, instructions = ".claude/settings.json", ".claude/CLAUDE.md"
    login = ".claude/.credentials.json"

    def settle(client, logged_in):
        state = {
            "hasCompletedOnboarding": True,
            "customApiKeyResponses": {"approved": [KEY[-20:]]},
            "projects": {str(client.workspace): {"hasTrustDialogAccepted": True}},
        }
        sandbox = {"enabled": True, "failIfUnavailable": True}
        settings = {"sandbox": sandbox, "skipDangerousModePermissionPrompt": True}
        client.write(client.home / ".claude.json", json.dumps(state))
        client.write(client.home / ClaudeCode.settings, json.dumps(settings))
        if logged_in:
            tokens = {"accessToken": "expired", "refreshToken": OLD_REFRESH, "expiresAt": 1000}
            tokens.update(scopes=["user:inference", "user:profile"], subscriptionType="max")
            text = json.dumps({"claudeAiOauth": tokens})
            client.write(client.home / ClaudeCode.login, text, 0o600)


class Codex:
    preset, model = "codex", models.OpenAI
    key_variables = ["OPENAI_API_KEY", "CODEX_API_KEY"]
    batch = ["codex", "exec", "--skip-git-repo-check", "go"]
    interactive = ["codex", "go"]
    settings, instructions = ".codex/config.toml", ".codex/AGENTS.md"
    login = ".codex/auth.json"

    def settle(client, logged_in):
        settings = f"""model = "mock"
            sandbox_mode = "workspace-write"
            [features]
            enable_request_compression = false
            [projects."{client.workspace}"]
            trust_level = "trusted"
            """
        client.write(client.home / Codex.settings, settings)
        if logged_in:
            expired = models.jwt(-60)
            tokens = {"id_token": expired, "access_token": expired, "refresh_token": OLD_REFRESH}
            login = {"tokens": {**tokens, "account_id": "account"}}
            login["last_refresh"] = "2020-01-01T00:00:00Z"
            client.write(client.home / Codex.login, json.dumps(login), 0o600)


class GeminiCli:
    preset, model = "gemini-cli", models.Google
    key_variables = ["GEMINI_API_KEY"]
    batch = ["gemini", "--yolo", "--skip-trust", "-m", "gemini-2.5-flash", "-p", "go"]
    interactive = ["gemini", "--yolo", "-m", "gemini-2.5-flash", "-i", "go"]
    settings, instructions = ".gemini/settings.json", ".gemini/GEMINI.md"
    login = ".gemini/oauth_creds.json"

    def settle(client, logged_in):
        auth = {"selectedType": "oauth-personal" if logged_in else "gemini-api-key"}
        settings = {"security": {"auth": auth}, "tools": {"sandbox": "docker"}}
        trust = {str(client.workspace): "TRUST_FOLDER"}
        client.write(client.home / GeminiCli.settings, "// Mine\n" + json.dumps(settings))
        client.write(client.home / ".gemini/trustedFolders.json", json.dumps(trust))
        if logged_in:
            login = {"access_token": "expired", "refresh_token": OLD_REFRESH, "expiry_date": 1000}
            client.write(client.home / GeminiCli.login, json.dumps(login), 0o600)
            client.write(client.home / ".gemini/google_accounts.json", '{"active": "a@web.test"}')


AGENTS = [ClaudeCode, Codex, GeminiCli]
