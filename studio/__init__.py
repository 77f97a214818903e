"""The authoring pages and the MCP server, over the API."""
